//! From a variable to its value, and what a person should know before trusting that.

use wb_symbols::{Absence, Frame, Language, Location, RunTime, Storage, Type, TypeKind, Variable};
use wb_target::{Address, AddressSpace};

use super::regions;
use crate::arch::processor;
use crate::builtin::Classify;
use crate::language::fortran::descriptor::array_of_strings;
use crate::{Context, Overlay, Result, Value};

/// A variable's value in the selected frame, or in the nearest one outside it that belongs to its
/// function.
pub fn variable_value(variable: &Variable, cx: &dyn Context) -> Result<Value> {
    match described_value(variable, cx) {
        Ok(value)
            if value.location().is_some_and(|it| matches!(it.storage, Storage::Absent(_)))
                && let Some(shared) = regions::of_first_thread(variable, cx) =>
        {
            Ok(shared)
        }
        Ok(value) => regions::as_declared(variable, value, cx),
        Err(error) => regions::of_another_thread(variable, cx).ok_or(error),
    }
}

fn described_value(variable: &Variable, cx: &dyn Context) -> Result<Value> {
    if variable.language() != Language::Fortran && !variable.ty().has_descriptor() {
        return stored_value(variable, cx);
    }
    // Where an argument is, and the bounds of an array that has no descriptor, do not change.
    let unwatched = Overlay { machine: Some(cx.unwatched_machine()), ..Overlay::new(cx) };
    let value = stored_value(variable, &unwatched)?;
    let declared = variable.ty();
    // gfortran describes a `c_ptr` as what it points to, which has no type.
    if let (true, Some(address)) = (declared.is_void(), value.address()) {
        return Ok(Value::pointer(&declared, address));
    }
    let is_null =
        value.address().is_some_and(|it| it.offset == 0 && it.space != AddressSpace::PrivateLane);
    if variable.is_parameter() && !cx.is_dry_run() && (is_null || is_omitted(variable, cx)) {
        return Ok(Value::absent(value.ty().clone(), Absence::NotPresent));
    }
    let is_deferred_string = declared.is_pointer()
        && declared.target().is_some_and(|it| it.is_string() && it.has_dynamic_length());
    if let (true, Some(string)) = (is_deferred_string, value.ty().target()) {
        return crate::language::fortran::components::allocated_string(&value, string, cx);
    }
    let frame = if variable.needs_frame() {
        owning_frame(variable, &unwatched).ok().flatten()
    } else {
        cx.frame()
    };
    array_of_strings(value.through_descriptor(None, frame.as_ref(), cx)?, cx)
}

/// gfortran passes a flag for each `optional` argument that goes by value.
fn is_omitted(parameter: &Variable, cx: &dyn Context) -> bool {
    let name = parameter.name();
    let is_flag = |other: &Variable| {
        other.is_artificial()
            && matches!(other.ty().bare_kind(), TypeKind::Bool)
            && other.name().strip_prefix(['_', '.']) == Some(&name)
    };
    let others = parameter.function().map(|function| function.parameters()).unwrap_or_default();
    let flag = others.into_iter().find(is_flag);
    flag.is_some_and(|flag| stored_value(&flag, cx).and_then(|it| it.is_true(cx)) == Ok(false))
}

/// A variable's type, with the bounds that it has now where the language shows those.
pub fn variable_type(variable: &Variable, cx: &dyn Context) -> Type {
    if crate::language::rules(variable.language()).types_depend_on_values()
        && let Ok(value) = variable_value(variable, cx)
    {
        return value.ty().clone();
    }
    variable.ty()
}

/// As `variable_value`, but of an array with a descriptor it gives the descriptor.
pub(crate) fn stored_value(variable: &Variable, cx: &dyn Context) -> Result<Value> {
    let instance = match variable.needs_own_instance().then(|| cx.frame()).flatten() {
        Some(frame) => variable.own_instance(&frame, cx.machine()),
        None => Ok(variable.clone()),
    };
    let variable = &match instance.and_then(|instance| copy_in_use(&instance, cx)) {
        Ok(copy) => copy,
        // Even the type may be another's.
        Err(_) if variable.rivals().iter().any(|it| !it.ty().is_same(&variable.ty())) => bail!(
            "The compiler did not record which variable named \"{}\" is this function's.",
            variable.name()
        ),
        Err(why) => return Ok(Value::absent(variable.ty(), why)),
    };
    let mut ty = variable.ty();
    ty.complete_from(cx.program());
    let frame = if variable.needs_frame() { owning_frame(variable, cx) } else { Ok(cx.frame()) };
    if let Ok(frame) = &frame {
        let at = RunTime { program: cx.program(), frame: frame.as_ref(), machine: cx.machine() };
        ty = ty.resolve_lengths(at);
    }
    if let Ok(Some(frame)) = &frame {
        cx.note(&|| variable.needs_frame().then(|| inactive_lane_note(frame, cx))?);
        cx.note(&|| early_code_note(variable, frame));
    }
    let location = frame.and_then(|frame| {
        match variable.location(cx.program(), frame.as_ref(), cx.unwatched_machine())? {
            Location { storage: Storage::ThreadLocal(..), .. } if frame.is_none() => {
                bail!("Cannot read `{}' without registers", variable.name())
            }
            location => locate(location, cx),
        }
    });
    let reads_for_types = crate::language::rules(cx.language()).types_depend_on_values();
    match location {
        Ok(location) if location.address().is_some() || !cx.is_dry_run() || reads_for_types => {
            if let Storage::Absent(Absence::KnownOnEntry(_)) = location.storage {
                cx.note(&|| entry_value_note(variable, cx));
            }
            Ok(Value::located(ty, location))
        }
        Err(error) if !cx.is_dry_run() => Err(error),
        _ => Ok(Value::at(ty, Address::global(0))),
    }
}

/// A name is bound to some copy of a `__device__` variable, perhaps before any was loaded.
fn copy_in_use(variable: &Variable, cx: &dyn Context) -> std::result::Result<Variable, Absence> {
    let is_own_code = || cx.frame().is_some_and(|frame| frame.module() == Some(variable.module()));
    if cx.is_dry_run() || !variable.is_copied_per_gpu() || is_own_code() {
        return Ok(variable.clone());
    }
    let copies = variable.loaded_copies(cx.program());
    let own = copies.iter().find(|it| cx.frame().is_some_and(|f| f.module() == Some(it.module())));
    match own {
        Some(own) => Ok(own.clone()),
        None if copies.is_empty() => Ok(variable.clone()),
        None => cx.copy_in_use(&copies),
    }
}

/// What a parameter was when its function was called.
pub(super) fn entry_value(variable: &Variable, cx: &dyn Context) -> Result<Value> {
    let frame = owning_frame(variable, cx)?;
    let location = frame.and_then(|frame| variable.entry_location(&frame, cx.machine()));
    let location = location.or_else(|| variable.passed_to_kernel(cx.machine()));
    let location = location.unwrap_or_else(|| Location::absent(Absence::OptimizedOut));
    Ok(Value::located(variable.ty(), location))
}

pub(super) fn owning_frame(variable: &Variable, cx: &dyn Context) -> Result<Option<Frame>> {
    let selected = cx.frame().ok_or_else(|| error!("No frame selected."))?;
    let Some(owner) = variable.function() else { return Ok(Some(selected)) };
    // What unwinding reads is no part of a watched value, and would use up debug registers.
    let machine = cx.unwatched_machine();
    let mut frames =
        std::iter::successors(Some(selected), |frame| frame.caller(machine).ok().flatten());
    let found = frames.find(|frame| frame.function() == Some(&owner));
    found
        .map(Some)
        .ok_or_else(|| error!("No frame is currently executing in block {}.", owner.signature()))
}

fn locate(location: Location, cx: &dyn Context) -> Result<Location> {
    match &location.storage {
        Storage::ThreadLocal(module, offset) => {
            Ok(Location::memory(Address::global(cx.thread_local_address(module, *offset)?)))
        }
        _ => Ok(location),
    }
}

fn entry_value_note(variable: &Variable, cx: &dyn Context) -> Option<String> {
    let options = crate::PrintOptions { pretty: false, array: false, ..cx.options().clone() };
    let cx = &Overlay::with_options(cx, &options);
    let text = crate::format_plain(&entry_value(variable, cx).ok()?, cx).ok()?;
    Some(format!("{}@entry, the value that was passed, is {text}.", variable.name()))
}

fn early_code_note(variable: &Variable, frame: &Frame) -> Option<String> {
    let line = variable.assignment_ahead_of(frame.lookup_pc())?;
    let name = variable.name();
    Some(format!("the compiler put this code before line {line}, which may yet change {name}."))
}

/// Where the lanes of a wave share one pc, one that sits out this code still seems to be in it.
pub fn inactive_lane_note(frame: &Frame, cx: &dyn Context) -> Option<String> {
    let machine = cx.machine();
    let lane = cx.machine().lane();
    processor(machine.arch())
        .is_lane_inactive(frame, machine)
        .then(|| format!("lane {lane} is inactive here, so its values may be stale or never set."))
}

/// To be called for each read of memory.
pub(crate) fn note_pending_barrier(address: Address, cx: &dyn Context) {
    if address.space != AddressSpace::Local {
        return;
    }
    cx.note(&|| {
        let frame = cx.frame()?;
        let (_, barrier) = frame.module()?.barrier_ahead_of(frame.lookup_pc())?;
        Some(format!(
            "the compiler moved this code before the barrier on line {}, so shared memory may not \
             be written yet.",
            barrier.line
        ))
    });
}

/// For a value that has been assigned to.
pub(crate) fn shared_register_note(
    location: &Location,
    bits: u64,
    cx: &dyn Context,
) -> Option<String> {
    let processor = processor(cx.machine().arch());
    let is_shared = |piece: &wb_symbols::Piece| match piece.location.storage {
        Storage::Register(id) => processor.is_shared_by_lanes(id),
        _ => false,
    };
    location
        .pieces(bits)
        .iter()
        .any(is_shared)
        .then(|| "that is in a scalar register, so it has changed in every lane.".to_owned())
}
