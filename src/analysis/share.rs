//! How many of some requests had a property, and how unlikely that is by chance.

use std::iter::Sum;
use std::ops::{Add, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    pub part: u64,
    pub whole: u64,
}

impl Share {
    /// Returns zero if there are no requests.
    pub fn value(self) -> f64 {
        self.part as f64 / self.whole.max(1) as f64
    }

    /// The requests that did not have the property.
    pub fn complement(self) -> Self {
        Self { part: self.whole - self.part, ..self }
    }

    /// The logarithm of how much likelier these counts are at their own share than at `usual`.
    /// Returns zero unless their share is the higher.
    pub fn evidence_above(self, usual: f64) -> f64 {
        let term = |count: u64, share: f64, usual: f64| match count {
            0 => 0.0,
            _ => count as f64 * (share / usual).ln(),
        };
        match self.value() {
            share if share > usual => {
                term(self.part, share, usual)
                    + term(self.whole - self.part, 1.0 - share, 1.0 - usual)
            }
            _ => 0.0,
        }
    }
}

impl From<bool> for Share {
    fn from(has_property: bool) -> Self {
        Self { part: has_property.into(), whole: 1 }
    }
}

impl Add for Share {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { part: self.part + other.part, whole: self.whole + other.whole }
    }
}

impl Sub for Share {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { part: self.part - other.part, whole: self.whole - other.whole }
    }
}

impl<T: Into<Self>> Sum<T> for Share {
    fn sum<I: Iterator<Item = T>>(items: I) -> Self {
        items.map(Into::into).fold(Self::default(), Add::add)
    }
}
