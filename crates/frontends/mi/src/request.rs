//! An MI command, taken apart.

use wb_commands::Result;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// Without its dash.
    pub name: String,
    pub arguments: Vec<String>,
    /// The arguments as they were written, for commands that hand them to the command line.
    pub raw: String,
    pub thread: Option<String>,
    pub lane: Option<String>,
    pub frame: Option<String>,
    pub group: Option<String>,
    pub language: Option<String>,
    pub all: bool,
}

/// The options that a command was given, and the arguments after them.
pub struct Options<'a> {
    found: Vec<(&'a str, &'a str)>,
    pub rest: &'a [String],
}

impl Options<'_> {
    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.found.iter().find(|(found, _)| *found == name).map(|(_, value)| *value)
    }
}

/// One word or C string, and what follows it.
fn take_argument(text: &str) -> Result<(String, &str)> {
    let Some(inside) = text.strip_prefix('"') else {
        let (word, rest) = wb_commands::arguments::next_word(text);
        return Ok((word.to_owned(), rest));
    };
    let mut escaped = false;
    let end = inside.find(|c| {
        !std::mem::replace(&mut escaped, false)
            && (c == '"' || {
                escaped = c == '\\';
                false
            })
    });
    let Some(end) = end else { bail!("Problem parsing arguments: {text}") };
    Ok((wb_expr::parse_escapes(&inside[..end])?, inside[end + 1..].trim_start()))
}

impl Request {
    pub fn parse(line: &str) -> Result<Self> {
        let (name, mut rest) = wb_commands::arguments::next_word(line);
        let mut request = Self { name: name[1..].to_owned(), ..Self::default() };
        loop {
            let (option, after) = wb_commands::arguments::next_word(rest);
            let slot = match option {
                "--thread" => &mut request.thread,
                "--lane" => &mut request.lane,
                "--frame" => &mut request.frame,
                "--thread-group" => &mut request.group,
                "--language" => &mut request.language,
                "--all" => {
                    request.all = true;
                    rest = after;
                    continue;
                }
                _ => break,
            };
            let (value, after) = take_argument(after)?;
            if slot.replace(value).is_some() {
                bail!("Duplicate '{option}' option");
            }
            rest = after;
        }
        request.raw = rest.trim_end().to_owned();
        while !rest.is_empty() {
            let (argument, after) = take_argument(rest)?;
            request.arguments.push(argument);
            rest = after;
        }
        Ok(request)
    }

    /// `with_value` and `flags` are the options that the command knows.
    pub fn options(&self, flags: &[&str], with_value: &[&str]) -> Result<Options<'_>> {
        let mut found = Vec::new();
        let mut rest = &self.arguments[..];
        loop {
            rest = match rest {
                [end, after @ ..] if end == "--" => return Ok(Options { found, rest: after }),
                [flag, after @ ..] if flags.contains(&flag.as_str()) => {
                    found.push((flag.as_str(), ""));
                    after
                }
                [option, value, after @ ..] if with_value.contains(&option.as_str()) => {
                    found.push((option.as_str(), value.as_str()));
                    after
                }
                [option] if with_value.contains(&option.as_str()) => {
                    bail!("-{}: Option {option} requires an argument", self.name)
                }
                [other, ..]
                    if other.starts_with('-')
                        && !other[1..].starts_with(|c: char| c.is_ascii_digit()) =>
                {
                    bail!("-{}: Unknown option ``{}''", self.name, &other[1..])
                }
                _ => return Ok(Options { found, rest }),
            };
        }
    }

    pub fn usage<T>(&self, usage: &str) -> Result<T> {
        bail!("-{}: Usage: {usage}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_and_common_options_are_taken_out() {
        let request = Request::parse(r#"-x --thread 2 --lane 5 -c "a \"b\" \\" d"#).unwrap();
        assert_eq!((request.thread.as_deref(), request.lane.as_deref()), (Some("2"), Some("5")));
        assert_eq!(request.arguments, ["-c", "a \"b\" \\", "d"]);
        assert!(Request::parse("-x \"open").is_err());
    }
}
