//! Keeps XML from overflowing the stack of its parser.

/// The parser recurses once for each level.
pub(crate) const MAX_DEPTH: usize = 100;

/// The offset of the first tag that lies too deep.
pub(crate) fn too_deep(text: &str) -> Option<usize> {
    let (mut depth, mut offset) = (0usize, 0);
    loop {
        offset += text[offset..].find('<')?;
        let rest = &text[offset..];
        let unparsed = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>")];
        if let Some((open, close)) = unparsed.into_iter().find(|(open, _)| rest.starts_with(open)) {
            offset += open.len() + rest[open.len()..].find(close)?;
            continue;
        }
        let mut quote = None;
        let end = rest.find(|c| {
            quote = match (quote, c) {
                (None, '"' | '\'') => Some(c),
                (Some(open), _) if open != c => quote,
                _ => None,
            };
            quote.is_none() && c == '>'
        })?;
        if rest.starts_with("</") {
            depth = depth.saturating_sub(1);
        } else if !rest[..end].ends_with('/') {
            depth += 1;
        }
        if depth > MAX_DEPTH {
            return Some(offset);
        }
        offset += end;
    }
}
