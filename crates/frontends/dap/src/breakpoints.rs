//! Each request gives the whole of one set of breakpoints. Those that are as before stay, with
//! their hit counts.

use crate::Adapter;
use crate::arguments::{
    self, AccessType, AtData, AtFunction, AtInstruction, Breakpoints, Qualifiers, Wanted,
};
use crate::bodies::{Breakpoint, DataBreakpointInfo, Field, field};
use wb_commands::{Debugger, Result};

use wb_engine::breakpoint::{Catch, ExceptionEvent};
use wb_engine::location::{Line, SourceSpec, Spec};
use wb_session::variables as tree;
use wb_session::{BreakpointChange, NewBreakpoint, Trigger};
use wb_target::WatchKind;

type Reply = Result<Field<Vec<Breakpoint>>>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Set {
    File(String),
    Functions,
    Instructions,
    Exceptions,
    Data,
}

/// One breakpoint, in the client's terms.
#[derive(PartialEq)]
pub struct Asked(Site, Qualifiers);

#[derive(PartialEq)]
enum Site {
    Code(Spec),
    Function(String),
    Exception(String),
    Data(String, Option<AccessType>),
}

/// The word after `catch`, the editor's label for it, and what it catches.
pub const EXCEPTION_FILTERS: [(&str, &str, Catch); 4] = [
    ("launch", "Kernel launches", Catch::Launch(None)),
    ("hiperr", "HIP errors", Catch::ApiError),
    ("throw", "C++ throw", Catch::Exception { event: ExceptionEvent::Throw, pattern: None }),
    ("catch", "C++ catch", Catch::Exception { event: ExceptionEvent::Catch, pattern: None }),
];

pub fn describe(debugger: &Debugger, number: u32) -> Breakpoint {
    let Ok(breakpoint) = debugger.session.engine().breakpoint(number) else {
        return Breakpoint::default();
    };
    let site = breakpoint.spec().and(breakpoint.locations.first());
    let verified = site.is_some() || breakpoint.spec().is_none();
    let inferior = debugger.session.selection().inferior;
    let displacement =
        breakpoint.spec().and_then(|it| debugger.session.engine().displacement(inferior, &it));
    Breakpoint {
        id: Some(number),
        verified,
        reason: (!verified).then_some("pending"),
        message: displacement.or((!verified).then(|| "Its code has not been loaded yet.".into())),
        line: site.and_then(|site| site.place.position.as_ref()).map(|position| position.line),
        instruction_reference: site.map(|site| format!("{:#x}", site.place.address)),
    }
}

fn asked<T>(wanted: Vec<Wanted<T>>, site: impl Fn(T) -> Site) -> Vec<Asked> {
    wanted.into_iter().map(|it| Asked(site(it.place), it.qualifiers)).collect()
}

pub fn at_lines(adapter: &mut Adapter, request: arguments::SourceBreakpoints) -> Reply {
    let path = adapter.source_path(&request.source)?;
    let wanted = asked(request.breakpoints, |at| {
        Site::Code(Spec::Source(SourceSpec {
            file: Some(path.clone()),
            line: Some(Line::Number(at.line)),
            explicit: true,
            ..SourceSpec::default()
        }))
    });
    replace(adapter, Set::File(path), wanted)
}

pub fn at_functions(adapter: &mut Adapter, request: Breakpoints<AtFunction>) -> Reply {
    replace(adapter, Set::Functions, asked(request.breakpoints, |at| Site::Function(at.name)))
}

pub fn at_instructions(adapter: &mut Adapter, request: Breakpoints<AtInstruction>) -> Reply {
    let wanted = asked(request.breakpoints, |at| {
        Site::Code(Spec::Address(format!("{} + {}", at.instruction_reference, at.offset)))
    });
    replace(adapter, Set::Instructions, wanted)
}

pub fn at_exceptions(adapter: &mut Adapter, request: arguments::ExceptionBreakpoints) -> Reply {
    let wanted = |filter| Asked(Site::Exception(filter), Qualifiers::default());
    replace(adapter, Set::Exceptions, request.filters.into_iter().map(wanted).collect())
}

pub fn at_data(adapter: &mut Adapter, request: Breakpoints<AtData>) -> Reply {
    let wanted = asked(request.breakpoints, |at| Site::Data(at.data_id, at.access_type));
    replace(adapter, Set::Data, wanted)
}

fn replace(adapter: &mut Adapter, set: Set, wanted: Vec<Asked>) -> Reply {
    let before = adapter.breakpoints.remove(&set).unwrap_or_default();
    let (kept, gone): (Vec<_>, Vec<_>) =
        before.into_iter().partition(|(old, _)| wanted.contains(old));
    for (_, number) in gone {
        _ = adapter.debugger.session.change_breakpoint(number, BreakpointChange::Delete);
        if adapter.job.as_ref().is_some_and(|job| job.handle.groups().is_some()) {
            adapter.command(&format!("rank apply all delete {number}"))?;
        }
    }
    let mut answers = Vec::new();
    for wanted in wanted {
        let existing = kept.iter().find(|(old, number)| {
            *old == wanted && adapter.debugger.session.engine().breakpoint(*number).is_ok()
        });
        match existing.map_or_else(|| add(adapter, &wanted), |(_, number)| Ok(*number)) {
            Ok(number) => {
                adapter.breakpoints.entry(set.clone()).or_default().push((wanted, number));
                answers.push(describe(&adapter.debugger, number));
            }
            Err(error) => answers.push(Breakpoint {
                reason: Some("failed"),
                message: Some(error.to_string()),
                ..Breakpoint::default()
            }),
        }
    }
    Ok(field("breakpoints", answers))
}

fn add(adapter: &mut Adapter, Asked(site, qualifiers): &Asked) -> Result<u32> {
    let at_code = |spec| match qualifiers.log_message.as_str() {
        "" => Trigger::Code { spec, hardware: false },
        message => Trigger::Print { spec, arguments: log_arguments(message) },
    };
    let mut selection = adapter.debugger.session.selection();
    let trigger = match site {
        Site::Code(spec) => at_code(spec.clone()),
        Site::Function(name) => at_code(adapter.debugger.session.parse_location(name)?.0),
        Site::Exception(filter) => match EXCEPTION_FILTERS.into_iter().find(|it| it.0 == filter) {
            Some((.., catch)) => Trigger::Catch(catch),
            None => bail!("There is no filter \"{filter}\"."),
        },
        Site::Data(id, access) => {
            let (frame, expression) = id.split_once(' ').unwrap_or_default();
            selection = adapter.frame_selection(Some(frame.parse()?))?;
            let kind = match access {
                Some(AccessType::Read) => WatchKind::Read,
                Some(AccessType::ReadWrite) => WatchKind::Access,
                Some(AccessType::Write) | None => WatchKind::Write,
            };
            Trigger::Watch { expression: expression.into(), kind, by_location: true }
        }
    };
    let number =
        adapter.debugger.session.add_breakpoint(selection, qualified(trigger, qualifiers)?)?;
    if let Some(job) = &adapter.job {
        job.handle.share_breakpoint(&mut adapter.debugger, number)?;
    }
    Ok(number)
}

fn qualified(trigger: Trigger, qualifiers: &Qualifiers) -> Result<NewBreakpoint> {
    let mut breakpoint = NewBreakpoint::new(trigger);
    if !qualifiers.condition.trim().is_empty() {
        breakpoint.condition = Some(qualifiers.condition.clone());
    }
    let hit = qualifiers.hit_condition.trim();
    if !hit.is_empty() {
        let (relation, count) = hit.split_at(hit.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        let (relation @ ("" | ">=" | ">" | "=" | "=="), Ok(count)) =
            (relation.trim(), count.trim().parse::<u64>())
        else {
            bail!("The hit count must be N, >= N, > N or == N.")
        };
        breakpoint.ignore_count = count.saturating_sub((relation != ">").into());
        if relation.starts_with('=') {
            breakpoint.disposition = wb_engine::breakpoint::Disposition::Disable(1);
        }
    }
    Ok(breakpoint)
}

/// `a is {a}` as the arguments of `printf`.
fn log_arguments(message: &str) -> String {
    let mut format = String::new();
    let mut values = String::new();
    for piece in message.split_inclusive('}') {
        let (literal, expression) =
            piece.strip_suffix('}').and_then(|piece| piece.split_once('{')).unwrap_or((piece, ""));
        format += &literal.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
        if !expression.is_empty() {
            format += "%V";
            values += &format!(", ({expression})");
        }
    }
    format!("\"{format}\\n\"{values}")
}

/// The id names the frame as well as the expression, since private memory is a lane's own.
pub fn data_info(
    adapter: &mut Adapter,
    request: arguments::DataBreakpointInfo,
) -> Result<DataBreakpointInfo> {
    let impossible = |description| Ok(DataBreakpointInfo { description, ..Default::default() });
    let (selection, expression) = match request.variables_reference {
        0 => (adapter.frame_selection(request.frame_id)?, request.name),
        parent => match adapter.child_expression(parent, &request.name) {
            Ok(found) => found,
            Err(error) => return impossible(error.to_string()),
        },
    };
    let context = adapter.debugger.session.evaluation(selection);
    let value = match wb_expr::evaluate(&expression, &context) {
        Ok(value) if value.extent().is_some() => value,
        Ok(_) => {
            return impossible(format!("{expression} is not in memory, so it cannot be watched."));
        }
        Err(error) => return impossible(error.to_string()),
    };
    let description = if tree::is_aggregate(value.ty()) {
        format!("all of {expression}")
    } else {
        expression.clone()
    };
    adapter.frames.push(selection);
    Ok(DataBreakpointInfo {
        data_id: Some(format!("{} {expression}", adapter.frames.len())),
        description,
        access_types: Some(["write", "read", "readWrite"]),
        can_persist: Some(false),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_log_message_is_text_apart_from_its_braces() {
        assert_eq!(super::log_arguments("100% \"{a, b}\" }"), r#""100%% \"%V\" }\n", (a, b)"#);
    }
}
