//! The grammar, one function for each level of precedence from the loosest down. It also refuses what could
//! never be true, such as `a > 'text'` and `a = NULL`.

use std::collections::BTreeSet;

use super::expression::{Expression, Step};
use super::like::Pattern;
use super::scalar::{Arithmetic, Comparison, Number, Scalar};
use super::tokens::{self, Token};
use super::variable::Variable;
use super::{MAX_NESTING, SelectorError};

type Parsed<T = Expression> = Result<T, SelectorError>;

const EQUALITIES: [(&str, Comparison); 2] = [("=", Comparison::Equal), ("<>", Comparison::NotEqual)];
const ORDERINGS: [(&str, Comparison); 4] = [
    ("<", Comparison::Less),
    ("<=", Comparison::LessOrEqual),
    (">", Comparison::Greater),
    (">=", Comparison::GreaterOrEqual),
];
const SUMS: [(&str, Arithmetic); 2] = [("+", Arithmetic::Add), ("-", Arithmetic::Subtract)];
const PRODUCTS: [(&str, Arithmetic); 3] =
    [("*", Arithmetic::Multiply), ("/", Arithmetic::Divide), ("%", Arithmetic::Remainder)];

/// Reads `text` from byte `start` on.
pub(super) fn parse(text: &str, start: usize) -> Parsed {
    if text[start..].trim().is_empty() {
        return Ok(Expression::Literal(Scalar::Bool(true)));
    }
    let mut parser = Parser { text, tokens: tokens::split(text, start)?, next: 0, nesting: 0 };
    let expression = parser.or()?;
    match parser.peek() {
        Token::End => parser.condition(0, expression),
        _ => parser.fail(parser.next, "expected an operator or the end"),
    }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(usize, Token<'a>)>,
    /// Never passes [`Token::End`].
    next: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.next].1
    }

    fn fail<T>(&self, token: usize, problem: impl Into<String>) -> Parsed<T> {
        Err(SelectorError::new(self.text, self.tokens[token].0, problem))
    }

    fn take(&mut self, wanted: &str) -> bool {
        let found = matches!(self.peek(), Token::Fixed(next) if next == wanted);
        self.next += usize::from(found);
        found
    }

    fn take_one_of<T: Copy>(&mut self, operators: &[(&str, T)]) -> Option<T> {
        operators.iter().find(|(symbol, _)| self.take(symbol)).map(|&(_, operator)| operator)
    }

    fn expect(&mut self, wanted: &str) -> Parsed<()> {
        if self.take(wanted) { Ok(()) } else { self.fail(self.next, format!("expected {wanted}")) }
    }

    /// Reads what the token just taken encloses.
    fn nested(&mut self, inner: fn(&mut Self) -> Parsed) -> Parsed {
        if self.nesting == MAX_NESTING {
            return self.fail(self.next - 1, format!("a selector may be nested at most {MAX_NESTING} deep"));
        }
        self.nesting += 1;
        let expression = inner(self);
        self.nesting -= 1;
        expression
    }

    fn condition(&self, start: usize, expression: Expression) -> Parsed {
        if expression.is_condition() || matches!(expression, Expression::Variable(_)) {
            return Ok(expression);
        }
        self.fail(start, "expected a condition, such as a comparison, but this is a number or a string")
    }

    fn or(&mut self) -> Parsed {
        self.junction("OR", Self::and, Expression::Or)
    }

    fn and(&mut self) -> Parsed {
        self.junction("AND", Self::equality, Expression::And)
    }

    fn junction(
        &mut self,
        keyword: &str,
        operand: fn(&mut Self) -> Parsed,
        join: fn(Vec<Expression>) -> Expression,
    ) -> Parsed {
        let mut operands = Vec::new();
        loop {
            let (start, expression) = (self.next, operand(self)?);
            let has_more = self.take(keyword);
            if !has_more && operands.is_empty() {
                return Ok(expression);
            }
            operands.push(self.condition(start, expression)?);
            if !has_more {
                return Ok(join(operands));
            }
        }
    }

    fn equality(&mut self) -> Parsed {
        let (start, mut left) = (self.next, self.comparison()?);
        loop {
            if let Some(operator) = self.take_one_of(&EQUALITIES) {
                let (right_start, right) = (self.next, self.comparison()?);
                self.check_not_null(start, &left)?;
                self.check_not_null(right_start, &right)?;
                left = left.then(Step::Compare(operator, right));
            } else if self.take("IS") {
                left = left.then(Step::IsNull { negated: self.take("NOT") });
                self.expect("NULL")?;
            } else {
                return Ok(left);
            }
        }
    }

    fn check_not_null(&self, start: usize, operand: &Expression) -> Parsed<()> {
        match operand {
            Expression::Literal(Scalar::Null) => {
                self.fail(start, "expected a value: to test for NULL, write IS NULL or IS NOT NULL")
            }
            _ => Ok(()),
        }
    }

    fn comparison(&mut self) -> Parsed {
        let (start, mut left) = (self.next, self.sum()?);
        while let Some(step) = self.comparison_step(start, &left)? {
            left = left.then(step);
        }
        Ok(left)
    }

    fn comparison_step(&mut self, start: usize, left: &Expression) -> Parsed<Option<Step>> {
        if let Some(operator) = self.take_one_of(&ORDERINGS) {
            self.check_ordered(start, left)?;
            return Ok(Some(Step::Compare(operator, self.bound()?)));
        }
        let negated = self.take("NOT");
        if self.take("BETWEEN") {
            self.check_ordered(start, left)?;
            let low = self.bound()?;
            self.expect("AND")?;
            Ok(Some(Step::Between { negated, bounds: Box::new([low, self.bound()?]) }))
        } else if self.take("LIKE") {
            Ok(Some(Step::Like { negated, pattern: self.pattern()? }))
        } else if self.take("IN") {
            match left {
                Expression::Variable(_) => Ok(Some(Step::In { negated, members: self.members()? })),
                _ => self.fail(start, "expected a name before IN"),
            }
        } else if negated {
            self.fail(self.next, "expected BETWEEN, IN or LIKE")
        } else {
            Ok(None)
        }
    }

    fn bound(&mut self) -> Parsed {
        let (start, bound) = (self.next, self.sum()?);
        self.check_ordered(start, &bound)?;
        Ok(bound)
    }

    fn check_ordered(&self, start: usize, operand: &Expression) -> Parsed<()> {
        if operand.is_condition() || matches!(operand, Expression::Literal(Scalar::Text(_))) {
            return self.fail(start, "expected a number: strings and booleans compare only with = and <>");
        }
        Ok(())
    }

    fn pattern(&mut self) -> Parsed<Pattern> {
        let pattern = self.string()?;
        if !self.take("ESCAPE") {
            return Ok(Pattern::new(&pattern, None));
        }
        match self.string()?.parse() {
            Ok(escape) => Ok(Pattern::new(&pattern, Some(escape))),
            Err(_) => self.fail(self.next - 1, "expected exactly one character after ESCAPE"),
        }
    }

    fn members(&mut self) -> Parsed<BTreeSet<String>> {
        self.expect("(")?;
        let mut members = BTreeSet::from([self.string()?]);
        while self.take(",") {
            members.insert(self.string()?);
        }
        self.expect(")")?;
        Ok(members)
    }

    fn string(&mut self) -> Parsed<String> {
        let Token::Quoted(quoted) = self.peek() else {
            return self.fail(self.next, "expected a string in single quotes");
        };
        self.next += 1;
        Ok(quoted.replace("''", "'"))
    }

    fn sum(&mut self) -> Parsed {
        self.arithmetic(&SUMS, Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.arithmetic(&PRODUCTS, Self::unary)
    }

    fn arithmetic(&mut self, operators: &[(&str, Arithmetic)], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some(operator) = self.take_one_of(operators) {
            left = left.then(Step::Calculate(operator, operand(self)?));
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        if self.take("+") {
            self.nested(Self::unary)
        } else if self.take("-") {
            self.negative()
        } else if self.take("NOT") {
            // JMS 1.1, 3.8.1.1: a comparison binds more tightly, so `NOT a = 1` denies `a = 1`.
            let (start, operand) = (self.next, self.nested(Self::equality)?);
            Ok(Expression::Not(Box::new(self.condition(start, operand)?)))
        } else if self.take("(") {
            let inner = self.nested(Self::or)?;
            self.expect(")").map(|()| inner)
        } else {
            self.atom()
        }
    }

    fn negative(&mut self) -> Parsed {
        if matches!(self.peek(), Token::LeastLong) {
            self.next += 1;
            return Ok(Expression::Literal(Scalar::Number(Number::Long(i64::MIN))));
        }
        Ok(Expression::Negate(Box::new(self.nested(Self::unary)?)))
    }

    fn atom(&mut self) -> Parsed {
        let atom = match self.peek() {
            Token::Quoted(_) => return Ok(Expression::Literal(Scalar::Text(self.string()?.into()))),
            Token::Number(number) => Expression::Literal(Scalar::Number(number)),
            Token::Fixed("TRUE") => Expression::Literal(Scalar::Bool(true)),
            Token::Fixed("FALSE") => Expression::Literal(Scalar::Bool(false)),
            Token::Fixed("NULL") => Expression::Literal(Scalar::Null),
            Token::Name(_) if matches!(self.tokens[self.next + 1].1, Token::Fixed("(")) => {
                return self.fail(self.next, "functions are not supported: use LIKE, IN or a comparison");
            }
            Token::Name(name) => Expression::Variable(Variable::named(name)),
            Token::Fixed(language @ ("XPATH" | "XQUERY")) => {
                let problem = format!("{language} is not supported: put the value in a property instead");
                return self.fail(self.next, problem);
            }
            Token::LeastLong => return self.fail(self.next, tokens::OUT_OF_RANGE),
            Token::Fixed(_) | Token::End => return self.fail(self.next, "expected a name, a value or ("),
        };
        self.next += 1;
        Ok(atom)
    }
}
