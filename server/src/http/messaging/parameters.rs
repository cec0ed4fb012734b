//! A query or a form whose names are the client's own.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::FromStr;

use percent_encoding::percent_decode;

use crate::http::{ApiError, ApiResult};

const MAX_PARAMETERS: usize = 1_000;

/// They become part of a message, so what cannot be kept exactly is refused.
#[derive(Default)]
pub(super) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub(super) fn of_query(uri: &axum::http::Uri) -> ApiResult<Self> {
        let mut parameters = Self::default();
        parameters.add(uri.query().unwrap_or_default().as_bytes())?;
        Ok(parameters)
    }

    pub(super) fn add(&mut self, encoded: &[u8]) -> ApiResult<()> {
        for pair in encoded.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()) {
            let mut parts = pair.splitn(2, |byte| *byte == b'=');
            let mut next = || decode(parts.next().unwrap_or_default());
            if self.0.insert(next()?, next()?).is_some() {
                return Err(ApiError::bad_request("a parameter is given twice"));
            }
            if self.0.len() > MAX_PARAMETERS {
                return Err(ApiError::bad_request(format!("there are over {MAX_PARAMETERS} parameters")));
            }
        }
        Ok(())
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    pub(super) fn take_number<T: FromStr>(&mut self, name: &str) -> ApiResult<Option<T>> {
        let number = self.take(name).map(|text| text.trim().parse()).transpose();
        number.map_err(|_| ApiError::bad_request(format!("{name} must be a whole number within its range")))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

fn decode(encoded: &[u8]) -> ApiResult<String> {
    let spaced: Vec<_> = encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    let text = percent_decode(&spaced).decode_utf8().map(Cow::into_owned);
    text.map_err(|_| ApiError::bad_request("a parameter is not UTF-8"))
}
