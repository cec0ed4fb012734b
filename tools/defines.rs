//! `--define`, and with it the values of a configuration's placeholders.

#[derive(clap::Args)]
pub(crate) struct Defines {
    /// Give the file's ${NAME} a value, as Java's -D does. May be repeated
    #[arg(long = "define", short = 'D', value_name = "NAME=VALUE", value_parser = parse)]
    pairs: Vec<(String, String)>,
}

impl Defines {
    pub(crate) fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// The environment, then what was defined: of two with one name, the later counts.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (String, String)> {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .chain(self.pairs.iter().cloned())
    }
}

fn parse(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("expected NAME=VALUE, such as activemq.data=/var/lib/activemq"),
    }
}
