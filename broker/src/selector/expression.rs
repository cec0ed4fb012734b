//! A parsed selector.

use std::collections::BTreeSet;

use super::like::Pattern;
use super::scalar::{Arithmetic, Comparison, Scalar};
use super::variable::Variable;

pub(super) enum Expression {
    Literal(Scalar<'static>),
    Variable(Variable),
    Not(Box<Self>),
    Negate(Box<Self>),
    And(Vec<Self>),
    Or(Vec<Self>),
    /// A value, and what is done to it from left to right.
    Chain(Box<Self>, Vec<Step>),
}

/// An operator with everything but its left operand.
pub(super) enum Step {
    Calculate(Arithmetic, Expression),
    Compare(Comparison, Expression),
    Between { negated: bool, bounds: Box<[Expression; 2]> },
    In { negated: bool, members: BTreeSet<String> },
    Like { negated: bool, pattern: Pattern },
    IsNull { negated: bool },
}

impl Expression {
    pub(super) fn then(self, step: Step) -> Self {
        match self {
            Self::Chain(first, mut steps) => {
                steps.push(step);
                Self::Chain(first, steps)
            }
            first => Self::Chain(Box::new(first), vec![step]),
        }
    }

    /// Whether it is true, false or unknown whatever the message.
    pub(super) fn is_condition(&self) -> bool {
        match self {
            Self::Literal(value) => matches!(value, Scalar::Bool(_) | Scalar::Null),
            Self::Variable(_) | Self::Negate(_) => false,
            Self::Not(_) | Self::And(_) | Self::Or(_) => true,
            Self::Chain(_, steps) => !matches!(steps.last(), Some(Step::Calculate(..))),
        }
    }
}
