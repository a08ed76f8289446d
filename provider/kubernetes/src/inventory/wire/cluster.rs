//! Nodes, namespaces and their rules.

use super::{Amounts, Condition, Expression, Meta};

messages! {
    Node {
        metadata: Meta = 1 (message, required),
        spec: NodeSpec = 2 (message, required),
        status: NodeStatus = 3 (message, required),
    }
    NodeSpec {
        unschedulable: bool = 4 (bool),
        taints: Vec<Taint> = 5 (message, repeated),
    }
    Taint {
        key: String = 1 (string),
        value: String = 2 (string),
        effect: String = 3 (string),
    }
    NodeStatus {
        capacity: Amounts = 1 (btree_map = "string, message"),
        allocatable: Amounts = 2 (btree_map = "string, message"),
        conditions: Vec<Condition> = 4 (message, repeated),
    }
    Namespace {
        metadata: Meta = 1 (message, required),
    }
    ResourceQuota {
        metadata: Meta = 1 (message, required),
        spec: QuotaSpec = 2 (message, required),
        status: QuotaStatus = 3 (message, required),
    }
    QuotaSpec {
        hard: Amounts = 1 (btree_map = "string, message"),
        scopes: Vec<String> = 2 (string, repeated),
        scope_selector: ScopeSelector = 3 (message, required),
    }
    ScopeSelector {
        match_expressions: Vec<ScopeExpression> = 1 (message, repeated),
    }
    ScopeExpression {
        scope_name: String = 1 (string),
        operator: String = 2 (string),
        values: Vec<String> = 3 (string, repeated),
    }
    QuotaStatus {
        used: Amounts = 2 (btree_map = "string, message"),
    }
    LimitRange {
        metadata: Meta = 1 (message, required),
        spec: LimitRangeSpec = 2 (message, required),
    }
    LimitRangeSpec {
        limits: Vec<LimitRangeItem> = 1 (message, repeated),
    }
    LimitRangeItem {
        r#type: String = 1 (string),
        max: Amounts = 2 (btree_map = "string, message"),
        min: Amounts = 3 (btree_map = "string, message"),
        default: Amounts = 4 (btree_map = "string, message"),
        default_request: Amounts = 5 (btree_map = "string, message"),
        max_limit_request_ratio: Amounts = 6 (btree_map = "string, message"),
    }
}

impl From<ScopeExpression> for Expression {
    fn from(scope: ScopeExpression) -> Self {
        Self {
            key: scope.scope_name,
            operator: scope.operator,
            values: scope.values,
        }
    }
}

pub(super) fn redact_node(Node { status, .. }: &mut Node) {
    (status.conditions).retain(|condition| condition.r#type == "Ready");
    if !status.allocatable.is_empty() {
        status.capacity.clear();
    }
}
