//! SQL with its arguments, and the rows that it returns.

use std::fmt::Write;

use bytes::Bytes;

#[derive(Clone, Debug)]
pub(super) enum Value {
    Int(i64),
    Text(Option<String>),
    Blob(Bytes),
    /// Values of one kind, at least one. Only PostgreSQL takes these.
    Array(Vec<Value>),
}

impl Value {
    pub(super) fn bytes(&self) -> usize {
        16 + match self {
            Self::Int(_) => 0,
            Self::Text(text) => text.as_ref().map_or(0, String::len),
            Self::Blob(blob) => blob.len(),
            Self::Array(values) => values.iter().map(Self::bytes).sum(),
        }
    }
}

/// Columns are signed. Only bounds and expirations that never come are beyond them.
pub(super) fn int(number: impl TryInto<i64>) -> Value {
    Value::Int(number.try_into().unwrap_or(i64::MAX))
}

/// A name as operators see it. PostgreSQL's text cannot hold NUL, so that is escaped, and the escape too.
pub(super) fn text(name: &str) -> Value {
    const MAX_BYTES: usize = 1 << 20;
    let name = &name[..name.floor_char_boundary(MAX_BYTES)];
    Value::Text(Some(name.replace('\u{fffd}', "\u{fffd}\u{fffd}").replace('\0', "\u{fffd}0")))
}

/// Its text has a `?` for each argument, and nothing that a client supplied.
#[derive(Clone, Debug)]
pub(super) struct Statement {
    pub(super) sql: String,
    pub(super) arguments: Vec<Value>,
}

impl Statement {
    pub(super) fn new(sql: impl Into<String>, arguments: impl IntoIterator<Item = Value>) -> Self {
        Self { sql: sql.into(), arguments: arguments.into_iter().collect() }
    }

    pub(super) fn plain(sql: impl Into<String>) -> Self {
        Self::new(sql, [])
    }

    pub(super) fn then(mut self, sql: &str, arguments: impl IntoIterator<Item = Value>) -> Self {
        self.sql.push_str(sql);
        self.arguments.extend(arguments);
        self
    }

    pub(super) fn bytes(&self) -> usize {
        self.sql.len() + self.arguments.iter().map(Value::bytes).sum::<usize>()
    }

    /// The text with `$1`, `$2` and so on for its arguments.
    pub(super) fn numbered(&self) -> String {
        let mut sql = String::with_capacity(self.sql.len() + 2 * self.arguments.len());
        for (index, piece) in self.sql.split('?').enumerate() {
            if index > 0 {
                let _ = write!(sql, "${index}");
            }
            sql.push_str(piece);
        }
        sql
    }
}

/// A row of `N` integers and then `B` strings of bytes, in which NULL is empty.
pub(super) type Row<const N: usize, const B: usize> = ([u64; N], [Bytes; B]);
