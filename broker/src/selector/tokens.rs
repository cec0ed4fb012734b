//! Cuts a selector into words, symbols and Java literals, skipping spaces and SQL comments.

use super::SelectorError;
use super::scalar::Number;

/// A longer symbol comes before its prefix.
const SYMBOLS: [&str; 14] = ["<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","];
const KEYWORDS: [&str; 13] =
    ["AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE", "XPATH", "XQUERY"];

#[derive(Clone, Copy)]
pub(super) enum Token<'a> {
    /// A symbol, or a keyword in upper case.
    Fixed(&'static str),
    Name(&'a str),
    /// What stands between the quotes, with each inner quote still doubled.
    Quoted(&'a str),
    Number(Number),
    /// 9223372036854775808, which is a number only after a minus sign.
    LeastLong,
    End,
}

/// The tokens of `text` from byte `start` on, each with its offset. The last is [`Token::End`].
pub(super) fn split(text: &str, start: usize) -> Result<Vec<(usize, Token<'_>)>, SelectorError> {
    let mut tokens = Vec::new();
    let mut rest = &text[start..];
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\n', '\r', '\x0C']);
        let offset = text.len() - rest.len();
        let error = |problem| SelectorError::new(text, offset, problem);
        if rest.is_empty() {
            tokens.push((offset, Token::End));
            return Ok(tokens);
        } else if let Some(line_end) = rest.strip_prefix("--").and_then(|line| line.find(['\n', '\r'])) {
            rest = &rest[2 + line_end..];
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment.split_once("*/").ok_or_else(|| error("expected */ to end this comment"))?.1;
        } else {
            let (token, length) = token(rest).map_err(error)?;
            tokens.push((offset, token));
            rest = &rest[length..];
        }
    }
}

/// The token that `text` begins with and its length, or what is wrong.
type Scanned<'a> = Result<(Token<'a>, usize), &'static str>;

fn token(text: &str) -> Scanned<'_> {
    if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
        return Ok((Token::Fixed(symbol), symbol.len()));
    }
    match text.as_bytes() {
        [b'\'', ..] => quoted(text),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(text),
        [b'"', ..] => Err("expected a string in single quotes, or a name without quotes"),
        [b'!', b'=', ..] => Err("expected <>, which is how a selector says \"not equal\""),
        _ => match &text[..span(text, is_in_name)] {
            "" => Err("expected a name, a number, a string in single quotes or an operator"),
            word => {
                let keyword = KEYWORDS.into_iter().find(|keyword| keyword.eq_ignore_ascii_case(word));
                Ok((keyword.map_or(Token::Name(word), Token::Fixed), word.len()))
            }
        },
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$' | '¢'..='¥' | '\u{20A0}'..='\u{20C0}')
}

/// The length of the run of accepted characters that `text` begins with.
fn span(text: &str, accepts: impl Fn(char) -> bool) -> usize {
    text.len() - text.trim_start_matches(accepts).len()
}

fn quoted(text: &str) -> Scanned<'_> {
    let mut end = 0;
    while text[end..].starts_with('\'') {
        end += 2 + text[end + 1..].find('\'').ok_or("expected a ' to end this string")?;
    }
    Ok((Token::Quoted(&text[1..end - 1]), end))
}

fn number(text: &str) -> Scanned<'_> {
    if text.starts_with("0x") || text.starts_with("0X") {
        return whole(text, 2, 2 + span(&text[2..], |digit| digit.is_ascii_hexdigit()), 16);
    }
    let past_digits = |from: usize| from + span(&text[from..], |digit| digit.is_ascii_digit());
    let whole_end = past_digits(0);
    let mut end = if text[whole_end..].starts_with('.') { past_digits(whole_end + 1) } else { whole_end };
    if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
        &text.as_bytes()[end..]
    {
        end = past_digits(end + 2);
    }
    let (value, length) = match text.as_bytes().get(end) {
        Some(b'f' | b'F') => (text[..end].parse().map(Number::Float), end + 1),
        Some(b'd' | b'D') => (text[..end].parse().map(Number::Double), end + 1),
        _ if end > whole_end => (text[..end].parse().map(Number::Double), end),
        _ => return whole(text, 0, end, if text.starts_with('0') { 8 } else { 10 }),
    };
    Ok((Token::Number(value.map_err(|_| "expected a number")?), length))
}

fn whole(text: &str, start: usize, end: usize, radix: u32) -> Scanned<'_> {
    let is_long = text[end..].starts_with(['l', 'L']);
    let value = u64::from_str_radix(&text[start..end], radix).map_err(|error| match error.kind() {
        std::num::IntErrorKind::PosOverflow => OUT_OF_RANGE,
        std::num::IntErrorKind::Empty => "expected hexadecimal digits after 0x",
        _ => "expected octal digits, because this number begins with 0",
    })?;
    let token = match (i32::try_from(value), i64::try_from(value)) {
        (Ok(value), _) if !is_long => Token::Number(Number::Int(value)),
        (_, Ok(value)) => Token::Number(Number::Long(value)),
        _ if value == i64::MIN.unsigned_abs() => Token::LeastLong,
        _ => return Err(OUT_OF_RANGE),
    };
    Ok((token, end + usize::from(is_long)))
}

pub(super) const OUT_OF_RANGE: &str = "expected a whole number that fits a Java long";
