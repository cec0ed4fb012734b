//! Fills in `${name}` and `${name:default}`.
//!
//! Invariant: a placeholder that has no value is an error, never text. A store in a directory that is literally
//! called `${...}` would look empty.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::config::value::{self, ValueError};

/// How many placeholders one value may lead to. This ends cycles and bounds the result.
const MAX_EXPANSIONS: usize = 64;

pub(in crate::config) type Variables = HashMap<String, String>;

pub(super) struct Placeholders {
    /// From property files. As in Spring, these come first unless they yield.
    pub(super) properties: Variables,
    pub(super) files_yield: bool,
    /// A property file that was listed, and is the likely reason if a value is lacking.
    pub(super) missing_file: Option<PathBuf>,
    directories: Variables,
    environment: Variables,
}

impl Placeholders {
    /// ActiveMQ's start script takes its directories from the environment. Those that are not there follow from
    /// the place of `file`, which must be absolute.
    pub(super) fn new(file: &Path, environment: Variables) -> Self {
        let given = |name: &str| {
            let values =
                [name.to_owned(), name.to_uppercase().replace('.', "_")].map(|name| environment.get(&name));
            values.into_iter().flatten().find(|value| !value.is_empty()).cloned()
        };
        let folder = file.parent().unwrap_or(file);
        let above = folder.parent().filter(|_| folder.ends_with("conf")).unwrap_or(folder);
        let home = given("activemq.home").unwrap_or_else(|| above.display().to_string());
        let base = given("activemq.base").unwrap_or_else(|| home.clone());
        let conf = given("activemq.conf").unwrap_or_else(|| match Path::new(&base) == above {
            true => folder.display().to_string(),
            false => format!("{base}/conf"),
        });
        let data = given("activemq.data").unwrap_or_else(|| format!("{base}/data"));
        let directories = [("home", home), ("base", base), ("conf", conf), ("data", data)]
            .map(|(name, path)| (format!("activemq.{name}"), path));
        Self {
            properties: Variables::new(),
            files_yield: false,
            missing_file: None,
            directories: directories.into(),
            environment,
        }
    }

    pub(super) fn expand(&self, text: &str) -> Result<String, ValueError> {
        if let Some(sign) = ['￥', '¥', '＄'].into_iter().find(|sign| text.contains(&format!("{sign}{{")))
        {
            return Err(ValueError::new(format!("a placeholder begins with $, not {sign}")));
        }
        self.expand_within(text, &mut 0)
    }

    fn expand_within(&self, mut text: &str, expansions: &mut usize) -> Result<String, ValueError> {
        let mut out = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            *expansions += 1;
            if *expansions > MAX_EXPANSIONS {
                return Err(ValueError::new(format!(
                    "it leads to more than {MAX_EXPANSIONS} placeholders; does one refer to itself?"
                )));
            }
            let end = outside_braces(rest, '}').ok_or_else(|| ValueError::new("a ${ has no closing }"))?;
            let (name, default) = match outside_braces(&rest[..end], ':') {
                Some(colon) => (&rest[..colon], Some(&rest[colon + 1..end])),
                None => (&rest[..end], None),
            };
            let name = self.expand_within(name, expansions)?;
            let found = self.lookup(&name).or(default).ok_or_else(|| self.undefined(&name))?;
            out.push_str(before);
            out.push_str(&self.expand_within(found, expansions)?);
            text = &rest[end + 1..];
        }
        Ok(out + text)
    }

    fn lookup(&self, name: &str) -> Option<&str> {
        let (filed, given) =
            (self.properties.get(name), self.directories.get(name).or(self.environment.get(name)));
        if self.files_yield { given.or(filed) } else { filed.or(given) }.map(String::as_str)
    }

    fn undefined(&self, name: &str) -> ValueError {
        let hint = value::suggestion(
            name,
            self.directories.keys().chain(self.properties.keys()).map(String::as_str),
        );
        let file = match &self.missing_file {
            Some(path) => format!("the property file {path:?}, which is missing"),
            None => "a property file that the configuration lists".to_owned(),
        };
        ValueError::new(format!(
            "${{{}}} has no value; set it with --define, in the environment, or in {file}{hint}",
            name.escape_debug()
        ))
    }
}

/// The first `wanted` that is not within a nested pair of braces.
fn outside_braces(text: &str, wanted: char) -> Option<usize> {
    let mut depth = 0usize;
    text.find(|c| {
        let found = c == wanted && depth == 0;
        match c {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        found
    })
}
