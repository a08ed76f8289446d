//! Maximum flow by Dinic's method, which can start from a flow that is given, and be read back
//! path by path. The graph crates offer neither.

use std::collections::VecDeque;

pub const SOURCE: usize = 0;
pub const SINK: usize = 1;

/// Edge `e` has its reverse at `e ^ 1`, whose spare capacity is the flow on `e`.
pub struct Network {
    heads: Vec<usize>,
    spare: Vec<usize>,
    edges: Vec<Vec<usize>>,
}

impl Network {
    pub fn new() -> Self {
        Self {
            heads: Vec::new(),
            spare: Vec::new(),
            edges: vec![Vec::new(); 2],
        }
    }

    pub fn size(&self) -> usize {
        self.heads.len() / 2
    }

    pub fn vertex(&mut self) -> usize {
        self.edges.push(Vec::new());
        self.edges.len() - 1
    }

    pub fn connect(&mut self, from: usize, to: usize, capacity: usize) {
        self.edges[from].push(self.heads.len());
        self.edges[to].push(self.heads.len() + 1);
        self.heads.extend([to, from]);
        self.spare.extend([capacity, 0]);
    }

    /// A new vertex whose only way on is to `to`.
    pub fn funnel(&mut self, to: usize, capacity: usize) -> usize {
        let vertex = self.vertex();
        self.connect(vertex, to, capacity);
        vertex
    }

    fn edge(&self, from: usize, to: usize) -> Option<usize> {
        let find = |from: usize, to| self.edges[from].iter().find(|&&e| self.heads[e] == to);
        if self.edges[from].len() <= self.edges[to].len() {
            find(from, to).copied()
        } else {
            find(to, from).map(|reverse| reverse ^ 1)
        }
    }

    /// Sends one unit through these vertices, if it can. In reverse order, that takes one back.
    pub fn send(&mut self, path: &[usize]) -> bool {
        let open = |step: &[usize]| self.edge(step[0], step[1]).filter(|&e| self.spare[e] > 0);
        let edges: Option<Vec<_>> = path.windows(2).map(open).collect();
        edges.map(|edges| self.push(&edges)).is_some()
    }

    fn push(&mut self, edges: &[usize]) {
        for &edge in edges {
            self.spare[edge] -= 1;
            self.spare[edge ^ 1] += 1;
        }
    }

    /// Takes back one unit of what leaves the vertex, and says where it went.
    pub fn follow(&mut self, from: usize) -> Option<usize> {
        let mut edges = self.edges[from].iter().copied();
        let edge = edges.find(|&edge| edge % 2 == 0 && self.spare[edge ^ 1] > 0)?;
        self.push(&[edge ^ 1]);
        Some(self.heads[edge])
    }

    /// Raises the flow to its maximum, and returns by how much.
    pub fn saturate(&mut self) -> usize {
        let mut sent = 0;
        while let Some(depths) = self.depths() {
            let mut tried = vec![0; self.edges.len()];
            while self.augment(&depths, &mut tried) {
                sent += 1;
            }
        }
        sent
    }

    fn depths(&self) -> Option<Vec<usize>> {
        let mut depths = vec![usize::MAX; self.edges.len()];
        depths[SOURCE] = 0;
        let mut queue = VecDeque::from([SOURCE]);
        while let Some(vertex) = queue.pop_front() {
            for &edge in &self.edges[vertex] {
                let head = self.heads[edge];
                if self.spare[edge] > 0 && depths[head] == usize::MAX {
                    depths[head] = depths[vertex] + 1;
                    queue.push_back(head);
                }
            }
        }
        (depths[SINK] != usize::MAX).then_some(depths)
    }

    fn augment(&mut self, depths: &[usize], tried: &mut [usize]) -> bool {
        let (mut path, mut vertex) = (Vec::new(), SOURCE);
        while vertex != SINK {
            match self.edges[vertex].get(tried[vertex]) {
                Some(&e) if self.spare[e] > 0 && depths[self.heads[e]] == depths[vertex] + 1 => {
                    path.push(e);
                    vertex = self.heads[e];
                }
                Some(_) => tried[vertex] += 1,
                None => {
                    let Some(edge) = path.pop() else { return false };
                    vertex = self.heads[edge ^ 1];
                    tried[vertex] += 1;
                }
            }
        }
        self.push(&path);
        true
    }
}
