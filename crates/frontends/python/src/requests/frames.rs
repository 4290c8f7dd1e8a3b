//! Call frames. A script keeps a frame's identity, and its level is found again for each use.

use crate::datum::Datum;
use crate::host::{Held, Host};
use std::rc::Rc;
use wb_commands::Result;
use wb_engine::Selection;
use wb_expr::{Context, operations};
use wb_symbols::{Block, Domain, Frame, FrameId, FrameKind, Named, Type, TypeKind};
use wb_target::{Machine, RegisterGroup};

requests![
    frame_at,
    find_frame,
    frame_facts,
    frame_function,
    frame_line,
    frame_variables,
    python_variables,
    python_variable,
    unwind_error,
    has_caller,
    forget_frames,
    use_unwinders,
    register_facts,
    variable_in,
    select,
    selection,
    read_register,
    registers,
    return_value,
    current_language,
];

struct Identity {
    id: FrameId,
    /// An interpreter runs several calls in one frame of its own.
    interpreted: Option<u64>,
    /// A thread's number is used again in the next process.
    thread: u64,
}

fn identity(host: &Host, place: Selection, frame: &Frame) -> Identity {
    let thread = place.thread.and_then(|key| host.engine().thread(key).ok());
    Identity {
        id: frame.id(),
        interpreted: frame.interpreted().map(|call| call.address),
        thread: thread.map_or(0, |it| it.global),
    }
}

/// Its identity, and the same as data that can be compared.
fn frame_at(host: &mut Host, place: Selection) -> Result<Option<(Rc<Identity>, Datum)>> {
    let frame = host.engine().frame_at(place, place.frame)?;
    Ok(frame.map(|frame| {
        let own = identity(host, place, &frame);
        let key = (own.id.stack, own.id.code, own.id.inline_depth, own.interpreted, own.thread);
        (Rc::new(own), crate::datum::IntoDatum::into_datum(key))
    }))
}

/// `place` has the level that it was last at.
fn find_frame(host: &mut Host, place: Selection, wanted: Rc<Identity>) -> Result<Option<usize>> {
    let engine = host.engine();
    let is_it = |frame: &Frame| {
        let own = identity(host, place, frame);
        (own.id, own.interpreted, own.thread) == (wanted.id, wanted.interpreted, wanted.thread)
    };
    if engine.frame(place).is_ok_and(|frame| is_it(&frame)) {
        return Ok(Some(place.frame));
    }
    Ok(engine.backtrace(place).position(|frame| is_it(&frame)))
}

fn frame_facts(host: &mut Host, place: Selection) -> Result<Datum> {
    let frame = host.engine().frame(place)?;
    let kind = match frame.kind() {
        _ if frame.interpreted().is_some() => "INLINE",
        _ if host.engine().is_call_frame(place, &frame) => "DUMMY",
        FrameKind::Normal => "NORMAL",
        FrameKind::Inlined => "INLINE",
        FrameKind::TailCall => "TAILCALL",
        FrameKind::Signal => "SIGTRAMP",
    };
    Ok(record! {
        "name": frame.name(),
        "kind": kind,
        "pc": frame.pc(),
        "architecture": frame.arch().to_string(),
        "language": frame.scope().language().map(|it| it.name()),
        "file": frame.position().map(|it| it.file.name().to_owned()),
        "line": frame.position().map(|it| it.line),
    })
}

fn frame_function(host: &mut Host, place: Selection) -> Result<Option<Rc<Named>>> {
    Ok(host.engine().frame(place)?.function().and_then(Named::of_function).map(Rc::new))
}

fn frame_line(host: &mut Host, place: Selection) -> Result<Datum> {
    let frame = host.engine().frame(place)?;
    let position = frame.position();
    let row = frame.line_info().filter(|row| Some(row.position()) == position);
    let range = row.map_or((0, None), |row| (row.range.start, Some(row.range.end)));
    Ok(super::symbols::place(frame.program(), frame.lookup_pc(), position, range))
}

/// Those that a backtrace shows.
fn frame_variables(host: &mut Host, place: Selection, arguments: bool) -> Result<Vec<Rc<Named>>> {
    let frame = host.engine().frame(place)?;
    let variables = if arguments { frame.arguments() } else { frame.locals() };
    let named = |it| Named::of(&wb_symbols::Entity::Variable(it), "", frame.program());
    Ok(variables.into_iter().filter_map(named).map(Rc::new).collect())
}

/// The names in a frame of the program's own Python, and whether each is an argument.
fn python_variables(host: &mut Host, place: Selection) -> Result<Vec<(String, bool)>> {
    let variables = wb_expr::language::python::variables(&host.evaluation(place))?;
    Ok(variables.into_iter().map(|it| (it.name, it.is_argument)).collect())
}

fn python_variable(host: &mut Host, place: Selection, name: String) -> Result<Option<Rc<Held>>> {
    let found = wb_expr::language::python::variable(&name, &host.evaluation(place));
    match found {
        Err(wb_expr::Error::UnknownName(_)) => Ok(None),
        value => host.make(place, |_| value).map(Some),
    }
}

/// Why the stack ends early, and whether that is for memory that cannot be read.
fn unwind_error(host: &mut Host, place: Selection) -> Result<Option<(String, bool)>> {
    let error = host.engine().unwind_error(place);
    Ok(error.map(|it| (it.to_string(), it.kind() == wb_engine::ErrorKind::Memory)))
}

/// Even if a backtrace would not show it.
fn has_caller(host: &mut Host, place: Selection) -> Result<bool> {
    let view = host.engine().view(place)?;
    Ok(host.engine().frame(place)?.caller(&view).is_ok_and(|caller| caller.is_some()))
}

fn forget_frames(host: &mut Host) -> Result {
    host.engine_mut()?.forget_frames();
    Ok(())
}

fn use_unwinders(_: &mut Host) -> Result {
    crate::expressions::HAS_UNWINDERS.set(true);
    Ok(())
}

/// The number and size of a whole register.
fn register_facts(host: &mut Host, place: Selection, name: String) -> Result<Option<(u32, u32)>> {
    let register = operations::whole_register(&name, &host.evaluation(place));
    Ok(register.map(|it| (it.id.0, it.size)))
}

/// What a name means in a frame, or in one of its blocks.
fn variable_in(
    host: &mut Host,
    place: Selection,
    name: String,
    block: Option<Rc<Block>>,
) -> Result<Option<Rc<Named>>> {
    let frame = host.engine().frame(place)?;
    let block = block.and_then(|block| block.as_loaded_in(frame.program()));
    let scope = block.map_or_else(|| frame.scope(), |block| block.scope(frame.program()));
    let found =
        scope.local(&name, Domain::Ordinary).or_else(|| scope.global(&name, Domain::Ordinary));
    Ok(found.and_then(|entity| Named::of(&entity, &name, frame.program())).map(Rc::new))
}

fn selection(host: &mut Host) -> Result<Selection> {
    let selection = host.selection();
    let thread = selection.thread.filter(|&key| host.engine().thread(key).is_ok());
    Ok(Selection { thread, ..selection })
}

fn select(host: &mut Host, place: Selection) -> Result {
    host.engine().inferior(place.inferior)?;
    if place.thread.is_some()
        && let Ok(debugger) = host.debugger()
    {
        return Ok(debugger.session.select_lane(place)?);
    }
    host.select(place);
    Ok(())
}

fn read_register(host: &mut Host, place: Selection, name: String) -> Result<Option<Rc<Held>>> {
    let value = operations::register(&name, &host.evaluation(place));
    value.map(|value| host.make(place, |_| value)).transpose()
}

/// Each one's name, number and groups. `place` is where the architecture was last met.
fn registers(
    host: &mut Host,
    place: Selection,
    architecture: String,
) -> Result<Vec<(String, u32, Vec<&'static str>)>> {
    let name = |group: &RegisterGroup| match group {
        RegisterGroup::General => "general",
        RegisterGroup::Float => "float",
        RegisterGroup::Vector => "vector",
        RegisterGroup::Scalar => "scalar",
        RegisterGroup::System => "system",
    };
    let places = [place, host.selection(), Selection::of_inferior(place.inferior)];
    let mut views = places.into_iter().filter_map(|it| host.engine().view(it).ok());
    let Some(view) = views.find(|view| view.arch().to_string() == architecture) else {
        bail!("The registers of {architecture} are known only while one of its waves is stopped.")
    };
    let all = view.registers().into_iter();
    Ok(all.map(|it| (it.name, it.id.0, it.groups.iter().map(name).collect())).collect())
}

/// What a function that has just returned has given, if that can be known.
fn return_value(host: &mut Host, function: Rc<Named>) -> Result<Option<Rc<Held>>> {
    let Some(wb_symbols::Entity::Functions(functions)) = function.entity() else { return Ok(None) };
    let has_value = |ty: &Type| !matches!(ty.bare_kind(), TypeKind::Void);
    let ty = functions[0]
        .return_type()
        .filter(|ty| has_value(ty) && functions[0].returns_by_convention());
    let Some(ty) = ty else { return Ok(None) };
    let place = Selection { frame: 0, ..host.selection() };
    let value = wb_expr::return_value(&ty, &host.evaluation(place))?;
    value.map(|value| host.make(place, |context| value.detached(context))).transpose()
}

fn current_language(host: &mut Host) -> Result<&'static str> {
    Ok(host.evaluation(host.selection()).language().name())
}
