//! Clang describes a function's static and shared variables as if they were all in its outermost
//! block. Where another has the same name, only the source tells which is in scope.

use gimli::constants::*;

use crate::dwarf::Die;
use crate::function::blocks_at;
use crate::{Entity, LoadedModule, SourcePosition, Variable};

/// The one of a function's `namesakes` that its code at `pc` means. `None` if none is in scope.
pub(crate) fn in_scope(
    module: &LoadedModule,
    function: &Die,
    namesakes: Vec<Die>,
    pc: u64,
) -> Option<Entity> {
    match innermost(&namesakes, position_in(module, function, pc)) {
        Some(found) => found.map(|die| Entity::Variable(Variable::new(module, die.clone()))),
        None => {
            let line = |die: &Die| die.declared_at().map_or(0, |at| at.line);
            let names = namesakes.iter().map(|die| format!("that of line {}", line(die)));
            Some(Entity::Ambiguous(names.collect()))
        }
    }
}

/// Whether a function's variable is in scope at `here`. `None` if the source does not settle it.
pub(crate) fn is_in_scope(variable: &Die, here: Option<SourcePosition>) -> Option<bool> {
    Some(innermost(std::slice::from_ref(variable), here)?.is_some())
}

/// The function's own line, even if `pc` is in code that it has inlined.
pub(crate) fn position_in(
    module: &LoadedModule,
    function: &Die,
    pc: u64,
) -> Option<SourcePosition> {
    let blocks = blocks_at(module, pc);
    let inside = blocks.iter().take_while(|block| *block != function);
    match inside.filter(|block| block.tag() == DW_TAG_inlined_subroutine).last() {
        Some(call) => call.position(DW_AT_call_file, DW_AT_call_line),
        None => Some(module.own_line_at(pc)?.position()),
    }
}

/// `None` if the source does not settle it.
fn innermost(namesakes: &[Die], here: Option<SourcePosition>) -> Option<Option<&Die>> {
    let here = here?;
    let text = here.file.read()?;
    let text = String::from_utf8_lossy(&text);
    let lines: Vec<&str> = text.lines().collect();
    let mut visible = Vec::new();
    for die in namesakes {
        let declared = die.declared_at().filter(|at| at.file == here.file)?;
        if die.tag() == DW_TAG_formal_parameter
            || declared.line <= here.line
                && is_open(&lines, &die.name()?, declared.line, here.line)?
        {
            visible.push((declared.line, die));
        }
    }
    Some(visible.into_iter().max_by_key(|&(line, _)| line).map(|(_, die)| die))
}

/// Whether the block that declares `name` on line `declared` is still open when line `here` starts.
fn is_open(lines: &[&str], name: &str, declared: u32, here: u32) -> Option<bool> {
    let first = (declared as usize).checked_sub(1)?;
    let start = lines.get(first)?.match_indices(name).map(|(at, _)| at).find(|&at| {
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let before = &lines[first][..at];
        let after = &lines[first][at + name.len()..];
        !before.ends_with(is_in_word) && !after.starts_with(is_in_word)
    })?;
    let text = lines.get(first..here as usize - 1)?.join("\n");
    // In `} else {`, the code belongs to what follows.
    let closes_first = declared < here && {
        let rest = lines.get(here as usize - 1)?.trim().strip_prefix('}');
        rest.is_some_and(|rest| rest.contains(['{', '(']))
    };
    let mut depth = 0;
    let mut rest = text.get(start..).unwrap_or_default();
    while let Some(at) = rest.find(['{', '}', '/', '"', '\'']) {
        let (mark, after) = rest[at..].split_at(1);
        rest = after;
        match mark {
            "{" => depth += 1,
            "}" if depth == 0 => return Some(false),
            "}" => depth -= 1,
            "/" if after.starts_with('/') => rest = after.split_once('\n').unwrap_or_default().1,
            "/" if after.starts_with('*') => rest = after.split_once("*/").unwrap_or_default().1,
            "/" => {}
            quote => rest = after_literal(after, quote)?,
        }
    }
    Some(depth > 0 || !closes_first)
}

/// What follows a literal that `quote` has opened, if it ends on its line.
fn after_literal<'a>(mut text: &'a str, quote: &str) -> Option<&'a str> {
    loop {
        if let Some(after) = text.strip_prefix(quote) {
            return Some(after);
        }
        let mut letters = text.chars();
        if letters.next().filter(|&letter| letter != '\n')? == '\\' {
            letters.next();
        }
        text = letters.as_str();
    }
}

#[cfg(test)]
mod tests {
    use super::is_open;

    #[test]
    fn braces_in_comments_and_literals_close_no_block() {
        let lines =
            ["{ static int s; // }", "f(\"\\\"}\", '}'); /* } */ {}", "s++;", "} else { g();", "}"];
        let open: Vec<_> = (1..=5).map(|here| is_open(&lines, "s", 1, here)).collect();
        assert_eq!(open, [true, true, true, false, false].map(Some));
        assert_eq!(is_open(&["MACRO(x)", "s++;"], "s", 1, 2), None);
    }
}
