//! What the address of a GPU's memory fault is: a part of the host's memory, or near a block that
//! the kernel was given.

use wb_engine::{Engine, Selection, View, signals};
use wb_symbols::{Location, Type, TypeKind};
use wb_target::{AddressSpace, Fault, Machine, Signal};

/// A pointer that lies further off is unlikely to be the one that went astray.
const REACH: u64 = 1 << 30;
/// How far into a kernel's arguments pointers are looked for.
const MAX_DEPTH: usize = 4;

fn host_place(engine: &Engine, view: &View, address: u64) -> Option<String> {
    let program = &view.inferior.program;
    if let Some(loaded) = program.module_at(address) {
        let name = program.describe_address(address).map(|(name, _)| name);
        let name = name.unwrap_or_else(|| loaded.module.name().to_owned());
        return (!loaded.module.arch().is_gpu()).then(|| format!("in the host's {name}"));
    }
    let pid = view.inferior.live_pid()?;
    let mappings = wb_sys::maps::read(pid).ok()?;
    let mapping = mappings.iter().find(|it| it.range.contains(&address))?;
    let has_stack_here = |thread: &wb_engine::Thread| {
        if thread.is_wave() {
            return false;
        }
        let view = engine.view(Selection::of_lane(thread.key, 0)).ok();
        let top = view.and_then(|view| view.read_register_u64(wb_arch::HOST.stack_pointer()).ok());
        top.is_some_and(|top| mapping.range.contains(&top) && top <= address)
    };
    match mapping.name.to_str()? {
        "[stack]" => Some("on the host's stack".into()),
        "[heap]" => Some("in the host's heap".into()),
        _ if !mapping.writable || mapping.executable || mapping.shared => None,
        "" if engine.threads_of(view.inferior.id).any(has_stack_here) => {
            Some("on the stack of a host thread".into())
        }
        "" => Some("in host memory from malloc, new or mmap".into()),
        _ => None,
    }
}

struct Pointer {
    name: String,
    address: u64,
    element_size: u64,
}

fn pointers_in(name: &str, ty: &Type, at: &Location, view: &View, depth: usize) -> Vec<Pointer> {
    if let TypeKind::Pointer { target, .. } = ty.bare_kind() {
        let address = at.read_number(view, 8).ok().filter(|&it| it != 0 && ty.size() == 8);
        let pointer = |address| Pointer { name: name.into(), address, element_size: target.size() };
        return address.map(pointer).into_iter().collect();
    }
    let fields = ty.fields().iter().filter(|field| !field.is_static && depth < MAX_DEPTH);
    let within = |field: &wb_symbols::Field| {
        let name = [name, &field.name].join(".");
        let at = at.plus_bits(field.bit_offset);
        pointers_in(name.trim_end_matches('.'), &field.ty, &at, view, depth + 1)
    };
    fields.flat_map(within).collect()
}

fn nearest_argument(view: &View, address: u64) -> Option<String> {
    let kernel = view.inferior.program.outer_function_at(view.kernel_entry()?)?;
    let mut pointers = Vec::new();
    for parameter in kernel.parameters() {
        if let Some(passed) = parameter.passed_to_kernel(view) {
            pointers.extend(pointers_in(&parameter.name(), &parameter.ty(), &passed, view, 0));
        }
    }
    // Just past the end of a large block, the start of another may be nearer than its own.
    let mappings = view.inferior.live_pid().and_then(|pid| wb_sys::maps::read(pid).ok());
    let distance = |pointer: &Pointer| {
        let from_start = pointer.address.abs_diff(address);
        let usable =
            mappings.iter().flatten().find(|it| it.readable && it.range.contains(&pointer.address));
        let past_end = usable.and_then(|it| address.checked_sub(it.range.end));
        (past_end.unwrap_or(from_start), from_start)
    };
    let nearest = pointers.into_iter().min_by_key(distance).filter(|it| distance(it).0 < REACH)?;
    let offset = address.wrapping_sub(nearest.address) as i64;
    let index = offset.div_euclid(nearest.element_size.clamp(1, REACH) as i64);
    let name = nearest.name;
    Some(format!(
        "Of the blocks that the kernel was given, {name} lies nearest: this is {name}[{index}]."
    ))
}

/// A sentence about the address that a lane could not reach, if anything is known of it.
pub fn describe_stray_address(
    engine: &Engine,
    selection: Selection,
    signal: Signal,
    fault: &Fault,
) -> Option<String> {
    let view = engine.view(selection).ok()?;
    if signal != signals::SIGSEGV {
        return None;
    }
    let address = view.apertures()?.resolve(fault.address?);
    // What the simulator's checks find is in memory that the GPU does reach.
    if address.space != AddressSpace::Global || fault.finding().is_some() {
        return None;
    }
    match host_place(engine, &view, address.offset) {
        Some(place) => Some(format!("That address is {place}, which the GPU cannot reach.")),
        None if view.read_memory(address, &mut [0]).is_ok() => None,
        None => nearest_argument(&view, address.offset),
    }
}
