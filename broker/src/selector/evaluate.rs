//! Works out an expression's value for one message, in three-valued logic.

use super::expression::{Expression, Step};
use super::scalar::{Comparison, Scalar};
use super::variable::Subject;
use crate::message::PropertiesError;

type Outcome<'a> = Result<Scalar<'a>, PropertiesError>;

pub(super) struct Evaluator<'a> {
    pub(super) subject: Subject<'a>,
    pub(super) converts_strings: bool,
}

impl<'a> Evaluator<'a> {
    pub(super) fn value(&self, expression: &'a Expression) -> Outcome<'a> {
        match expression {
            Expression::Literal(value) => Ok(value.borrowed()),
            Expression::Variable(variable) => variable.read(self.subject),
            Expression::Not(operand) => Ok(self.value(operand)?.truth().map(|truth| !truth).into()),
            Expression::Negate(operand) => Ok(match self.value(operand)? {
                Scalar::Number(number) => Scalar::Number(number.negated()),
                _ => Scalar::Null,
            }),
            Expression::And(operands) => junction(false, operands.iter().map(|one| self.value(one))),
            Expression::Or(operands) => junction(true, operands.iter().map(|one| self.value(one))),
            Expression::Chain(first, steps) => {
                steps.iter().try_fold(self.value(first)?, |left, step| self.apply(left, step))
            }
        }
    }

    fn apply(&self, left: Scalar<'a>, step: &'a Step) -> Outcome<'a> {
        Ok(match (step, &left) {
            (Step::IsNull { negated }, _) => Scalar::Bool(matches!(left, Scalar::Null) != *negated),
            (_, Scalar::Null) => Scalar::Null,
            (Step::Calculate(operator, right), _) => left.calculate(*operator, &self.value(right)?),
            (Step::Compare(operator, right), _) => self.compare(&left, *operator, right)?,
            (Step::Between { negated, bounds }, _) => {
                let operators = match negated {
                    false => [Comparison::GreaterOrEqual, Comparison::LessOrEqual],
                    true => [Comparison::Less, Comparison::Greater],
                };
                let sides = operators.into_iter().zip(bounds.iter());
                junction(*negated, sides.map(|(operator, bound)| self.compare(&left, operator, bound)))?
            }
            (Step::In { negated, members }, Scalar::Text(text)) => {
                Scalar::Bool(members.contains(text.as_ref()) != *negated)
            }
            (Step::In { .. }, _) => Scalar::Null,
            (Step::Like { negated, pattern }, _) => {
                Scalar::Bool(matches!(&left, Scalar::Text(text) if pattern.matches(text)) != *negated)
            }
        })
    }

    fn compare(&self, left: &Scalar<'_>, operator: Comparison, right: &'a Expression) -> Outcome<'a> {
        let right = &self.value(right)?;
        if !self.converts_strings {
            return Ok(left.compare(operator, right).into());
        }
        let (new_left, new_right) = (left.converted_like(right), right.converted_like(left));
        Ok(new_left.as_ref().unwrap_or(left).compare(operator, new_right.as_ref().unwrap_or(right)).into())
    }
}

/// OR if `decisive` is true, and AND if it is false. Stops at the first operand that decides.
fn junction<'a>(decisive: bool, operands: impl Iterator<Item = Outcome<'a>>) -> Outcome<'a> {
    let mut result = Scalar::Bool(!decisive);
    for operand in operands {
        match operand?.truth() {
            Some(truth) if truth == decisive => return Ok(Scalar::Bool(decisive)),
            Some(_) => {}
            None => result = Scalar::Null,
        }
    }
    Ok(result)
}
