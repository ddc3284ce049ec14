//! What the cases are written with.

pub(super) type Verdict = Result<(), String>;

/// Fails the case unless the two are equal.
macro_rules! same {
    ($actual:expr, $expected:expr) => {
        match (&$actual, &$expected) {
            (actual, expected) if actual == expected => {}
            (actual, expected) => {
                return Err(format!("{}: expected {expected:?}, found {actual:?}", stringify!($actual)))
            }
        }
    };
}
pub(super) use same;

/// Defines `CASES`: each case's name, the least that a strategy must protect for it to apply, and its function.
macro_rules! cases {
    ($($needs:ident: $($case:ident),+;)+) => {
        type Case = (&'static str, Protection, fn(&Bench) -> Verdict);
        pub(super) const CASES: &[Case] = &[$($((stringify!($case), Protection::$needs, $case)),+),+];
    };
}
pub(super) use cases;
