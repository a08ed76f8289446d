use super::Action::{Append, Delete, Increment};
use super::Answer::{Acknowledged, Confirmed, Missing};
use super::Damage::*;
use super::*;

const KEY: &str = "{hot}:key";
const COPY: &str = "rediskube:conflict:{a1}:1798000000:{hot}:key";

/// A round with one key, and no fault unless it is given one.
#[derive(Clone)]
struct Round {
    before: Keys,
    history: History,
    after: Keys,
    promise: Promise,
    report: String,
}

fn list(items: &[u64]) -> Value {
    Value::List(items.into())
}

fn text(text: &str) -> Value {
    Value::Fixed(text.into())
}

fn lasting(value: Value) -> Stored {
    Stored {
        value,
        expires_at: None,
    }
}

fn from(value: Value) -> Round {
    Round {
        before: [(KEY.into(), lasting(value))].into(),
        history: History::new(),
        after: Keys::new(),
        promise: Promise::Acknowledged,
        report: String::new(),
    }
}

impl Round {
    fn write(mut self, action: Action, answer: Answer) -> Self {
        self.history
            .entry(KEY.into())
            .or_default()
            .push(Write { action, answer });
        self
    }

    fn under(&self, promise: Promise) -> Self {
        Self {
            promise,
            ..self.clone()
        }
    }

    fn with(&self, key: &str, value: Value) -> Self {
        let mut round = self.clone();
        round.after.insert(key.into(), lasting(value));
        round
    }

    fn to(&self, value: Value) -> Self {
        self.with(KEY, value)
    }

    fn split(&self, first: Value, second: Value) -> Self {
        let mut round = self
            .under(Promise::ConfirmedInEitherCopy)
            .to(first)
            .with(COPY, second);
        round.report = format!("Warning: the other copy is {COPY}.");
        round
    }

    fn verdict(&self) -> Verdict {
        check(
            &self.before,
            &self.history,
            &self.after,
            self.promise,
            &self.report,
        )
    }

    #[track_caller]
    fn finds(&self, expected: &[Damage]) {
        let found: Vec<_> = self
            .verdict()
            .damage
            .into_iter()
            .map(|(_, damage)| damage)
            .collect();
        assert_eq!(found, expected);
    }

    #[track_caller]
    fn passes(&self) {
        self.finds(&[]);
    }
}

#[test]
fn lost_items_are_found_unless_a_crash_excuses_them() {
    let round = from(list(&[1]))
        .write(Append(2), Confirmed)
        .write(Append(3), Acknowledged);
    round.to(list(&[1, 2, 3])).passes();
    round.to(list(&[1, 2])).finds(&[LostItems(vec![3])]);
    round.finds(&[LostOldItems(vec![1]), LostItems(vec![2, 3])]);

    let crash = round.under(Promise::Confirmed);
    crash.to(list(&[1, 2])).passes();
    assert_eq!(crash.to(list(&[1, 2])).verdict().excused, 1);
    crash.to(list(&[1, 3])).finds(&[LostItems(vec![2])]);
    crash.to(list(&[2, 3])).finds(&[LostOldItems(vec![1])]);
}

#[test]
fn a_write_with_no_answer_is_applied_once_or_never() {
    let round = from(list(&[1]))
        .write(Append(2), Missing)
        .write(Append(3), Confirmed);
    round.to(list(&[1, 3])).passes();
    round.to(list(&[1, 3, 2])).passes();
    round
        .to(list(&[1, 2, 3, 2]))
        .finds(&[RepeatedItems(vec![2])]);

    let round = from(list(&[1]))
        .write(Delete(vec![]), Missing)
        .write(Append(2), Confirmed);
    round.to(list(&[1, 2])).passes();
    round.to(list(&[2])).passes();
    round.passes();

    let late = from(list(&[1]))
        .write(Append(2), Missing)
        .write(Delete(vec![1]), Confirmed);
    late.to(list(&[2])).passes();
}

#[test]
fn deleted_and_refused_items_stay_away() {
    let round = from(list(&[1])).write(Delete(vec![1]), Acknowledged);
    round.passes();
    round.to(list(&[1])).finds(&[ResurrectedItems(vec![1])]);
    round.under(Promise::Confirmed).to(list(&[1])).passes();
    round
        .under(Promise::Confirmed)
        .to(list(&[9]))
        .finds(&[ResurrectedItems(vec![9])]);
    round
        .write(Delete(vec![1]), Confirmed)
        .finds(&[ResurrectedItems(vec![1])]);

    let confirmed = from(list(&[1])).write(Delete(vec![1]), Confirmed);
    for promise in [Promise::Confirmed, Promise::ConfirmedInEitherCopy] {
        confirmed
            .under(promise)
            .to(list(&[1]))
            .finds(&[ResurrectedItems(vec![1])]);
    }
}

#[test]
fn a_deletion_hides_no_earlier_damage() {
    let round = from(list(&[1])).write(Append(2), Confirmed);
    let twice = round.clone().write(Delete(vec![1, 2, 2]), Confirmed);
    twice.finds(&[RepeatedItems(vec![2])]);

    let half_seen = round.write(Delete(vec![2]), Confirmed);
    half_seen.finds(&[LostOldItems(vec![1])]);
    half_seen.to(list(&[1])).finds(&[ResurrectedItems(vec![1])]);
    half_seen
        .under(Promise::ConfirmedInEitherCopy)
        .to(list(&[1]))
        .passes();
}

#[test]
fn a_counter_stays_between_its_bounds() {
    let round = from(Value::Counter(100))
        .write(Increment, Confirmed)
        .write(Increment, Acknowledged)
        .write(Increment, Missing);
    let lost = |at_least, found| [LostIncrements { at_least, found }];
    round.to(Value::Counter(102)).passes();
    round.to(Value::Counter(103)).passes();
    round.to(Value::Counter(101)).finds(&lost(102, 101));
    round.to(Value::Counter(104)).finds(&[RepeatedIncrements {
        at_most: 103,
        found: 104,
    }]);
    round.finds(&lost(102, 0));

    let crash = round.under(Promise::Confirmed);
    crash.to(Value::Counter(101)).passes();
    crash.to(Value::Counter(3)).finds(&lost(101, 3));
}

#[test]
fn old_data_keeps_its_value_and_its_expiry() {
    let round = from(text("a")).under(Promise::Confirmed);
    round.to(text("a")).passes();
    round.finds(&[LostKey]);
    round.to(text("b")).finds(&[ChangedValue]);
    round
        .to(text("a"))
        .with("other", text("a"))
        .finds(&[UnknownKey]);
    from(list(&[1]))
        .to(text("a"))
        .finds(&[ChangedValue, LostOldItems(vec![1])]);

    let expiring = |before, after| {
        let mut round = round.to(text("a"));
        round.before.get_mut(KEY).unwrap().expires_at = before;
        round.after.get_mut(KEY).unwrap().expires_at = after;
        round
    };
    expiring(Some(5000), Some(5003)).passes();
    for (before, after) in [
        (Some(5000), None),
        (None, Some(5000)),
        (Some(5000), Some(4000)),
    ] {
        expiring(before, after).finds(&[ChangedExpiry { before, after }]);
    }
}

#[test]
fn a_second_copy_counts_only_after_a_crash_in_a_move_and_if_reported() {
    let round = from(list(&[1])).write(Append(2), Confirmed);
    let split = round.split(list(&[2]), list(&[1]));
    split.passes();
    for promise in [Promise::Acknowledged, Promise::Confirmed] {
        split
            .under(promise)
            .finds(&[NeedlessCopy, LostOldItems(vec![1])]);
    }
    let silent = Round {
        report: format!("Warning: {KEY} was on both sides."),
        ..split
    };
    silent.finds(&[UnreportedCopy, LostOldItems(vec![1])]);
    round
        .split(list(&[1]), list(&[1]))
        .finds(&[LostItems(vec![2])]);
}

#[test]
fn two_copies_are_merged() {
    let merges = |round: Round, value| {
        round.passes();
        assert_eq!(
            round.verdict().merged,
            [(KEY.into(), lasting(value))].into()
        );
    };
    let appended = from(list(&[1]))
        .write(Append(2), Confirmed)
        .write(Append(3), Confirmed);
    merges(appended.split(list(&[3]), list(&[1, 2])), list(&[1, 2, 3]));
    merges(
        appended.split(list(&[1, 3]), list(&[1, 2])),
        list(&[1, 2, 3]),
    );
    let deleted = from(list(&[1]))
        .write(Delete(vec![1]), Confirmed)
        .write(Append(2), Confirmed);
    merges(deleted.split(list(&[2]), list(&[1])), list(&[2]));

    let counted = from(Value::Counter(100))
        .write(Increment, Confirmed)
        .write(Increment, Confirmed);
    let split = |first, second| counted.split(Value::Counter(first), Value::Counter(second));
    for (first, second) in [(1, 101), (101, 101), (102, 101)] {
        merges(split(first, second), Value::Counter(102));
    }
    split(1, 100).finds(&[LostIncrements {
        at_least: 102,
        found: 101,
    }]);
    split(2, 101).finds(&[RepeatedIncrements {
        at_most: 102,
        found: 103,
    }]);
}

#[test]
fn restored_keys_must_be_exactly_as_they_were() {
    let keys = |name: &str, items, expires_at| -> Keys {
        let value = list(items);
        [(name.into(), Stored { value, expires_at })].into()
    };
    let (before, after) = (Some(1000), None);
    let cases = [
        (keys("a", &[1, 2], Some(1001)), vec![]),
        (keys("a", &[2, 1], before), vec![ChangedValue]),
        (
            keys("a", &[1, 2], after),
            vec![ChangedExpiry { before, after }],
        ),
        (keys("b", &[1, 2], before), vec![LostKey, UnknownKey]),
    ];
    for (found, expected) in cases {
        let damage = differences(&keys("a", &[1, 2], before), &found).into_iter();
        assert_eq!(Vec::from_iter(damage.map(|(_, it)| it)), expected);
    }
}
