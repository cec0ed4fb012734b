//! The statements that create tables and change their rows.

use super::super::connection::PACKET_BYTES;
use super::super::schema::{Column, Table};
use super::super::statement::{Statement, Value};
use super::Dialect;

/// The most data in a statement, unless it has only one row.
const STATEMENT_BYTES: usize = PACKET_BYTES / 2;
/// The most rows in a statement that has an argument for each value.
const STATEMENT_ROWS: usize = 128;
/// PostgreSQL's statements make their changes only if the query of this name has a row.
const IF_FENCED: &str = "EXISTS (SELECT FROM fence)";

/// The deletion of ranges of rows.
pub(in super::super) struct Deletion {
    /// Returns the ID of each row. It is run first.
    pub(in super::super) ids: Option<Statement>,
    pub(in super::super) rest: Option<Statement>,
}

impl Dialect {
    /// Creates a table and its indexes, unless they exist.
    pub(in super::super) fn create(self, table: &Table) -> String {
        let name = &table.name;
        let column = |(name, column): &(&str, Column)| {
            let kind = match (column, self) {
                (Column::Int, Self::Sqlite) => "INTEGER NOT NULL",
                (Column::Int, _) => "BIGINT NOT NULL",
                (Column::Text, Self::MySql) => "LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
                (Column::Text, _) => "TEXT",
                (Column::Key | Column::Blob, Self::Postgres) => "BYTEA",
                (Column::Key | Column::Blob, Self::Sqlite) => "BLOB",
                (Column::Key, Self::MySql) => "VARBINARY(400)",
                (Column::Blob, Self::MySql) => "LONGBLOB",
            };
            format!("{name} {kind}")
        };
        let columns = table.columns.iter().map(column).collect::<Vec<_>>().join(", ");
        let mut sql = format!("CREATE TABLE IF NOT EXISTS {name} ({columns}, PRIMARY KEY ({})", table.key());
        if self == Self::MySql {
            sql.extend(table.indexes.iter().map(|(columns, _)| format!(", KEY ({columns})")));
            return sql + ") ENGINE = InnoDB";
        }
        let is_narrow = table.columns.iter().all(|(_, column)| *column == Column::Int);
        sql += if self == Self::Sqlite && is_narrow { ") WITHOUT ROWID" } else { ")" };
        let bare = name.rsplit('.').next().unwrap_or(name);
        for (number, (columns, filter)) in table.indexes.iter().enumerate() {
            let columns = if *columns == "ID" { &self.indexed_id(table, "ID") } else { *columns };
            sql += &format!("; CREATE INDEX IF NOT EXISTS {bare}_{number} ON {name} ({columns}) {filter}");
        }
        sql
    }

    /// A message's ID as `table` has it in an index. If ID ends the primary key, PostgreSQL would read a range
    /// of that key through an index on ID alone, across all rows. It cannot mistake one on the negated ID.
    fn indexed_id(self, table: &Table, id: &str) -> String {
        if self == Self::Postgres && table.key().ends_with(", ID") { format!("(-{id})") } else { id.into() }
    }

    /// The condition that columns, taken in order, are beyond these values, or also at them if `last` is `>=`.
    pub(in super::super) fn beyond(self, columns: &[&str], last: &str, values: &[Value]) -> Statement {
        if self != Self::MySql {
            let sql = format!("({}) {last} ({})", columns.join(", "), marks(columns.len()));
            return Statement::new(sql, values.iter().cloned());
        }
        // MariaDB uses no index to compare rows.
        let mut condition = Statement::plain("(");
        for index in 0..columns.len() {
            let equal: String = columns[..index].iter().map(|column| format!("{column} = ? AND ")).collect();
            let (operator, end) = if index + 1 == columns.len() { (last, ")") } else { (">", " OR ") };
            let sql = format!("{equal}{} {operator} ?{end}", columns[index]);
            condition = condition.then(&sql, values[..=index].iter().cloned());
        }
        condition
    }

    /// Inserts rows. Where a key exists, the `replaced` columns are updated. Run them by [`Self::fenced`].
    pub(in super::super) fn insert(
        self,
        table: &Table,
        replaced: &[&str],
        rows: Vec<Vec<Value>>,
    ) -> Vec<Statement> {
        let assign = |column: &&str| match self {
            Self::MySql => format!("{column} = VALUES({column})"),
            _ => format!("{column} = excluded.{column}"),
        };
        let assignments = replaced.iter().map(assign).collect::<Vec<_>>().join(", ");
        let conflict = match self {
            _ if replaced.is_empty() => String::new(),
            Self::MySql => format!(" ON DUPLICATE KEY UPDATE {assignments}"),
            _ => format!(" ON CONFLICT ({}) DO UPDATE SET {assignments}", table.key()),
        };
        let (into, marks) = (format!("{} ({})", table.name, table.column_list()), marks(table.columns.len()));
        let statement = |rows: Vec<Vec<Value>>| {
            if self == Self::Postgres {
                let sql =
                    format!("INSERT INTO {into} SELECT * FROM unnest({marks}) WHERE {IF_FENCED}{conflict}");
                return Statement::new(sql, arrays(rows));
            }
            let values = vec![format!("({marks})"); rows.len()].join(", ");
            Statement::new(
                format!("INSERT INTO {into} VALUES {values}{conflict}"),
                rows.into_iter().flatten(),
            )
        };
        self.chunks(rows).into_iter().map(statement).collect()
    }

    /// Deletes rows by a key of one column. Run them by [`Self::fenced`].
    pub(in super::super) fn delete(self, table: &Table, keys: Vec<Value>) -> Vec<Statement> {
        self.delete_if(table, keys, if self == Self::Postgres { IF_FENCED } else { "1 = 1" })
    }

    /// Deletes the rows with these IDs that none of the `users` has.
    pub(in super::super) fn delete_unused(
        self,
        table: &Table,
        ids: Vec<Value>,
        users: [&Table; 2],
    ) -> Vec<Statement> {
        // An offset keeps the planner from making a join of it.
        let offset = if self == Self::Postgres { " OFFSET 0" } else { "" };
        let unused = |user: &Table| {
            let [used, id] = ["u", &table.name].map(|owner| self.indexed_id(user, &format!("{owner}.ID")));
            format!("NOT EXISTS (SELECT 1 FROM {} u WHERE {used} = {id}{offset})", user.name)
        };
        self.delete_if(table, ids, &users.map(unused).join(" AND "))
    }

    fn delete_if(self, table: &Table, keys: Vec<Value>, condition: &str) -> Vec<Statement> {
        let start = format!("DELETE FROM {} WHERE {condition} AND {}", table.name, table.columns[0].0);
        let statement = |rows: Vec<Vec<Value>>| match self {
            Self::Postgres => Statement::new(format!("{start} = ANY(?)"), arrays(rows)),
            _ => Statement::new(format!("{start} IN ({})", marks(rows.len())), rows.into_iter().flatten()),
        };
        self.chunks(keys.into_iter().map(|key| vec![key]).collect()).into_iter().map(statement).collect()
    }

    /// Deletes ranges, each given as the first columns of the key and then two bounds for the next one.
    pub(in super::super) fn delete_ranges(
        self,
        table: &Table,
        ranges: Vec<Vec<Value>>,
        with_ids: bool,
    ) -> Vec<Deletion> {
        let name = &table.name;
        let deletion = |ranges: Vec<Vec<Value>>| {
            let width = ranges[0].len();
            let mark = |index: usize| if self == Self::Postgres { format!("r.c{index}") } else { "?".into() };
            let equal =
                (0..width - 2).map(|index| format!("{} = {} AND ", table.columns[index].0, mark(index)));
            let (equal, ranged) = (equal.collect::<String>(), table.columns[width - 2].0);
            let range = format!("({equal}{ranged} BETWEEN {} AND {})", mark(width - 2), mark(width - 1));
            if self == Self::Postgres {
                let names = (0..width).map(|index| format!("c{index}")).collect::<Vec<_>>().join(", ");
                let sql = format!(
                    "DELETE FROM {name} WHERE ctid = ANY(ARRAY(SELECT t.place FROM unnest({}) r({names}), \
                     LATERAL (SELECT ctid AS place FROM {name} WHERE {range} OFFSET 0) t))",
                    marks(width)
                );
                let delete = Statement::new(sql, arrays(ranges));
                return match with_ids {
                    true => Deletion { ids: Some(delete.then(" RETURNING ID", [])), rest: None },
                    false => Deletion { ids: None, rest: Some(delete) },
                };
            }
            let from = format!("FROM {name} WHERE {}", vec![range; ranges.len()].join(" OR "));
            let statement = |verb| Statement::new(format!("{verb} {from}"), ranges.iter().flatten().cloned());
            Deletion { ids: with_ids.then(|| statement("SELECT ID")), rest: Some(statement("DELETE")) }
        };
        self.chunks(ranges).into_iter().map(deletion).collect()
    }

    /// Joins an update and changes to different rows into as few statements as can be. The first matches a row
    /// if the update does. If not, it has changed nothing, and the others must not run.
    pub(in super::super) fn fenced(self, update: Statement, changes: Vec<Statement>) -> Vec<Statement> {
        if self != Self::Postgres {
            return std::iter::once(update).chain(changes).collect();
        }
        let first = Statement::new(format!("WITH fence AS ({} RETURNING 1)", update.sql), update.arguments);
        let (mut joined, mut current, mut bytes) = (Vec::new(), first, 0);
        for (number, change) in changes.into_iter().enumerate() {
            let size = change.bytes();
            if bytes > 0 && bytes + size > PACKET_BYTES {
                joined.push(std::mem::replace(&mut current, Statement::plain("WITH fence AS (SELECT 1)")));
                bytes = 0;
            }
            bytes += size;
            current = current.then(&format!(", c{number} AS ({})", change.sql), change.arguments);
        }
        joined.push(current);
        joined.into_iter().map(|statement| statement.then(" SELECT 1 FROM fence", [])).collect()
    }

    fn chunks(self, rows: Vec<Vec<Value>>) -> Vec<Vec<Vec<Value>>> {
        let most = if self == Self::Postgres { usize::MAX } else { STATEMENT_ROWS };
        let (mut chunks, mut bytes) = (Vec::<Vec<_>>::new(), 0);
        for row in rows {
            let size = row.iter().map(Value::bytes).sum::<usize>();
            bytes += size;
            match chunks.last_mut() {
                Some(chunk) if chunk.len() < most && bytes <= STATEMENT_BYTES => chunk.push(row),
                _ => {
                    chunks.push(vec![row]);
                    bytes = size;
                }
            }
        }
        chunks
    }
}

fn marks(count: usize) -> String {
    vec!["?"; count].join(", ")
}

/// One array for each column of some rows.
fn arrays(rows: Vec<Vec<Value>>) -> impl Iterator<Item = Value> {
    let mut columns = vec![Vec::new(); rows[0].len()];
    for row in rows {
        columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
    }
    columns.into_iter().map(Value::Array)
}
