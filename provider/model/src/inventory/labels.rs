//! A node's labels, laid out to be searched.
//!
//! Every plan asks each node for a few labels, and a refusal plans dozens of times. In a map of
//! strings, nearly every key that a search passes is a cache miss once there are thousands of nodes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::scheduling::Labels;

/// Cheap to clone, since every cluster of a plan works on its own copy of the inventory.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct NodeLabels {
    /// Each key and then its value, in the order of the keys.
    text: Arc<str>,
    /// The lengths of each key and its value.
    lengths: Arc<[(u32, u32)]>,
}

impl NodeLabels {
    pub fn get(&self, key: &str) -> Option<&str> {
        // The text is read only where the length is right.
        let is_key = |span: &Range<usize>| {
            span.len() == key.len() && self.text.as_bytes()[span.clone()] == *key.as_bytes()
        };
        let (_, value) = self.spans().find(|(key, _)| is_key(key))?;
        Some(&self.text[value])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.spans()).map(|(key, value)| (&self.text[key], &self.text[value]))
    }

    pub fn to_map(&self) -> Labels {
        (self.iter().map(|(key, value)| (key.into(), value.into()))).collect()
    }

    pub fn edit<T>(&mut self, change: impl FnOnce(&mut Labels) -> T) {
        let mut labels = self.to_map();
        change(&mut labels);
        *self = labels.into();
    }

    fn spans(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.lengths.iter().scan(0, |end, &(key, value)| {
            let (start, middle) = (*end, *end + key as usize);
            *end = middle + value as usize;
            Some((start..middle, middle..*end))
        })
    }
}

impl From<Labels> for NodeLabels {
    fn from(labels: Labels) -> Self {
        let (mut text, mut lengths) = (String::new(), Vec::new());
        for (key, value) in &labels {
            // Kubernetes allows a few hundred bytes.
            if let (Ok(key_length), Ok(value_length)) =
                (key.len().try_into(), value.len().try_into())
            {
                text.extend([key.as_str(), value]);
                lengths.push((key_length, value_length));
            }
        }
        Self {
            text: text.into(),
            lengths: lengths.into(),
        }
    }
}

impl fmt::Debug for NodeLabels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_answer_as_the_map_would() {
        let pairs = [("a", "bc"), ("ab", "c"), ("b", ""), ("ba", "é"), ("é", "a")];
        let map: Labels = pairs.map(|(key, value)| (key.into(), value.into())).into();
        let labels = NodeLabels::from(map.clone());
        for key in ["", "a", "ab", "abc", "b", "ba", "bc", "c", "é"] {
            assert_eq!(labels.get(key), map.get(key).map(String::as_str), "{key}");
        }
        assert_eq!(labels.to_map(), map);
    }
}
