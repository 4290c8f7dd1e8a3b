//! Files that name the reports to leave out: on each line a kind, then any of `function=`, `file=`
//! and `library=`, each with a pattern.

use glob::Pattern;
use wb_faults::Call;
use wb_target::FindingKind;

use super::report::Report;

#[derive(Default)]
struct Rule {
    /// `None` for any.
    kind: Option<FindingKind>,
    function: Option<Pattern>,
    file: Option<Pattern>,
    library: Option<Pattern>,
}

#[derive(Default)]
pub struct Suppressions(Vec<Rule>);

/// A pattern may leave out any leading directories.
fn matches_path(pattern: &Pattern, path: &str) -> bool {
    let tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
    std::iter::once(path).chain(tails).any(|tail| pattern.matches(tail))
}

/// A name may leave out the arguments of a template.
fn matches_function(pattern: &Pattern, name: &str) -> bool {
    pattern.matches(name)
        || name.split_once(['<', '(']).is_some_and(|(plain, _)| pattern.matches(plain))
}

impl Rule {
    fn parse(kind: &str, conditions: &[String]) -> Result<Self, String> {
        let mut rule = Rule::default();
        if kind != "*" {
            let unknown = || format!("{kind:?} is no kind that can be suppressed");
            rule.kind = Some(FindingKind::from_name(kind).ok_or_else(unknown)?);
        }
        for condition in conditions {
            let (field, text) = match condition.split_once('=') {
                Some(("function", text)) => (&mut rule.function, text),
                Some(("file", text)) => (&mut rule.file, text),
                Some(("library", text)) => (&mut rule.library, text),
                _ => return Err(format!("{condition:?} is not function=, file= or library=")),
            };
            let pattern = Pattern::new(text).map_err(|error| format!("{text:?}: {}", error.msg))?;
            if field.replace(pattern).is_some() {
                return Err(format!(
                    "{condition:?} is the second of its sort; give it a line of its own"
                ));
            }
        }
        Ok(rule)
    }

    fn matches_frame(&self, frame: &Call) -> bool {
        let holds =
            |pattern: &Option<Pattern>, text: Option<&str>, test: fn(&Pattern, &str) -> bool| {
                pattern.as_ref().is_none_or(|pattern| text.is_some_and(|text| test(pattern, text)))
            };
        let file = frame.position.as_ref().map(|position| position.file.path().to_string_lossy());
        holds(&self.function, frame.function.as_deref(), matches_function)
            && holds(&self.file, file.as_deref(), matches_path)
            && holds(&self.library, frame.library.as_deref(), matches_path)
    }
}

impl Suppressions {
    pub fn read(&mut self, path: &str) -> Result<(), String> {
        let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}."))?;
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            let at_line = |reason: String| format!("{path}:{number}: {reason}.");
            let words =
                shlex::split(line).ok_or_else(|| at_line("a quotation is not closed".into()))?;
            if let Some((kind, conditions)) = words.split_first() {
                self.0.push(Rule::parse(kind, conditions).map_err(at_line)?);
            }
        }
        Ok(())
    }

    /// What ends its process cannot be suppressed, since the rest of the run goes unchecked.
    pub fn matches(&self, report: &Report) -> bool {
        let Some(kind) = FindingKind::from_name(report.kind) else { return false };
        let mut rules = self.0.iter().filter(|rule| rule.kind.is_none_or(|own| own == kind));
        rules.any(|rule| report.own_frames().any(|frame| rule.matches_frame(frame)))
    }
}

/// A file that matches these reports. It names no lines, so that it outlasts edits.
pub fn text_for(reports: &[Report]) -> String {
    let mut lines = Vec::new();
    for report in reports.iter().filter(|report| !report.is_fatal()) {
        let frame = report.own_place();
        let last_part = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
        let home = match &frame.position {
            Some(position) => Some(("file", last_part(position.file.name()))),
            None => frame.library.as_deref().map(|library| ("library", last_part(library))),
        };
        let mut line = report.kind.to_owned();
        for (field, text) in
            frame.function.clone().map(|name| ("function", name)).into_iter().chain(home)
        {
            let pattern = Pattern::escape(&text);
            line += &format!(" {field}={}", shlex::try_quote(&pattern).unwrap_or_default());
        }
        lines.push(line + "\n");
    }
    lines.sort();
    lines.dedup();
    lines.concat()
}
