//! The values of a selector, and its operators on them. Numbers are promoted, and overflow, as in Java.

use std::borrow::Cow;
use std::cmp::Ordering;

/// A longer result of `+` on strings is unknown, so that a selector cannot multiply a large property.
const MAX_JOINED_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) enum Scalar<'a> {
    /// An absent value, and the truth value "unknown".
    Null,
    Bool(bool),
    Number(Number),
    Char(u16),
    Text(Cow<'a, str>),
    /// Bytes, a map or a list: present, but equal to nothing.
    Opaque,
}

#[derive(Clone, Copy)]
pub(super) enum Number {
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Number {
    fn whole(self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(value.into()),
            Self::Long(value) => Some(value),
            Self::Float(_) | Self::Double(_) => None,
        }
    }

    fn double(self) -> f64 {
        match self {
            Self::Int(value) => value.into(),
            Self::Long(value) => value as f64,
            Self::Float(value) => value.into(),
            Self::Double(value) => value,
        }
    }

    pub(super) fn negated(self) -> Self {
        match self {
            Self::Int(value) => Self::Int(value.wrapping_neg()),
            Self::Long(value) => Self::Long(value.wrapping_neg()),
            Self::Float(value) => Self::Float(-value),
            Self::Double(value) => Self::Double(-value),
        }
    }

    fn order(self, other: Self) -> Option<Ordering> {
        match (self, self.whole(), other, other.whole()) {
            (_, Some(left), _, Some(right)) => Some(left.cmp(&right)),
            (Self::Float(left), _, _, Some(right)) => left.partial_cmp(&(right as f32)),
            (_, Some(left), Self::Float(right), _) => (left as f32).partial_cmp(&right),
            _ => self.double().partial_cmp(&other.double()),
        }
    }

    /// Division is never whole, as in ActiveMQ: `7 / 2` is 3.5, and `1 / 0` is infinite.
    fn calculate(self, operator: Arithmetic, other: Self) -> Self {
        let (left, right) = (self.double(), other.double());
        let (on_whole, fractional): (fn(i64, i64) -> i64, f64) = match operator {
            Arithmetic::Add => (i64::wrapping_add, left + right),
            Arithmetic::Subtract => (i64::wrapping_sub, left - right),
            Arithmetic::Multiply => (i64::wrapping_mul, left * right),
            Arithmetic::Divide => return Self::Double(left / right),
            Arithmetic::Remainder => return Self::Double(left % right),
        };
        match (self, other, self.whole().zip(other.whole())) {
            (Self::Int(_), Self::Int(_), Some((left, right))) => Self::Int(on_whole(left, right) as i32),
            (_, _, Some((left, right))) => Self::Long(on_whole(left, right)),
            _ => Self::Double(fractional),
        }
    }
}

impl From<Option<bool>> for Scalar<'_> {
    fn from(truth: Option<bool>) -> Self {
        truth.map_or(Self::Null, Self::Bool)
    }
}

impl Scalar<'_> {
    /// Its worth as a condition, where `None` is unknown.
    pub(super) fn truth(&self) -> Option<bool> {
        match self {
            Self::Null => None,
            other => Some(matches!(other, Self::Bool(true))),
        }
    }

    pub(super) fn borrowed(&self) -> Scalar<'_> {
        match self {
            Self::Text(text) => Scalar::Text(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    /// If it is a string, what it spells in the type of `other`.
    pub(super) fn converted_like(&self, other: &Scalar<'_>) -> Option<Scalar<'static>> {
        let Self::Text(text) = self else { return None };
        Some(match other {
            Scalar::Bool(_) => Scalar::Bool(text.eq_ignore_ascii_case("true")),
            Scalar::Number(Number::Float(_)) => Scalar::Number(Number::Float(text.trim().parse().ok()?)),
            Scalar::Number(Number::Double(_)) => Scalar::Number(Number::Double(text.trim().parse().ok()?)),
            Scalar::Number(_) => Scalar::Number(Number::Long(text.parse().ok()?)),
            _ => return None,
        })
    }

    /// Unknown if either is null. Values of unlike types are unequal, and neither is the greater.
    pub(super) fn compare(&self, operator: Comparison, other: &Scalar<'_>) -> Option<bool> {
        let order = match (self, other) {
            (Self::Null, _) | (_, Scalar::Null) => return None,
            (Self::Number(left), Scalar::Number(right)) => left.order(*right),
            (Self::Bool(left), Scalar::Bool(right)) => Some(left.cmp(right)),
            (Self::Char(left), Scalar::Char(right)) => Some(left.cmp(right)),
            (Self::Text(left), Scalar::Text(right)) => match operator {
                Comparison::Equal | Comparison::NotEqual => (left == right).then_some(Ordering::Equal),
                _ => Some(left.encode_utf16().cmp(right.encode_utf16())),
            },
            _ => None,
        };
        Some(match operator {
            Comparison::Equal => order.is_some_and(Ordering::is_eq),
            Comparison::NotEqual => !order.is_some_and(Ordering::is_eq),
            Comparison::Less => order.is_some_and(Ordering::is_lt),
            Comparison::LessOrEqual => order.is_some_and(Ordering::is_le),
            Comparison::Greater => order.is_some_and(Ordering::is_gt),
            Comparison::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
        })
    }

    /// Unknown unless both are numbers, or something is added to a string.
    pub(super) fn calculate(self, operator: Arithmetic, other: &Scalar<'_>) -> Self {
        match (self, other) {
            (Self::Number(left), Scalar::Number(right)) => Self::Number(left.calculate(operator, *right)),
            (Self::Text(left), _) if operator == Arithmetic::Add => match other.spelling() {
                Some(right) if left.len() + right.len() <= MAX_JOINED_BYTES => {
                    Self::Text(Cow::Owned(left.into_owned() + &right))
                }
                _ => Self::Null,
            },
            _ => Self::Null,
        }
    }

    /// Fractions have none, because Java's versions do not agree on it.
    fn spelling(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Bool(value) => Some(value.to_string().into()),
            Self::Number(number) => Some(number.whole()?.to_string().into()),
            Self::Char(unit) => Some(char::from_u32((*unit).into())?.to_string().into()),
            Self::Null | Self::Opaque => None,
        }
    }
}
