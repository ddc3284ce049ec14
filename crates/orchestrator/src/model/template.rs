//! Filling in the `{placeholders}` of commands and names.

/// Replaces each `{name}` in one pass, so that braces in a value stay as they are.
pub(crate) fn fill_placeholders(template: &str, values: &[(&str, &str)]) -> String {
    let mut parts = template.split('{');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let known = part
            .split_once('}')
            .and_then(|(name, rest)| Some((values.iter().find(|(known, _)| *known == name)?.1, rest)));
        let (start, rest) = known.unwrap_or(("{", part));
        filled.extend([start, rest]);
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::fill_placeholders;

    #[test]
    fn known_names_are_replaced_and_all_else_stays() {
        let values = [("task", "fix {prompt}"), ("prompt", "be brief")];
        for (template, filled) in [
            ("{prompt}: {task}", "be brief: fix {prompt}"),
            ("{task}{task}", "fix {prompt}fix {prompt}"),
            ("${HOME} {other} {} {", "${HOME} {other} {} {"),
            ("{{prompt}}", "{be brief}"),
            ("", ""),
        ] {
            assert_eq!(fill_placeholders(template, &values), filled);
        }
    }
}
