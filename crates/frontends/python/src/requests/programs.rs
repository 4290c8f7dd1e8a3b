//! Inferiors: their files, their memory and how they are started.

use crate::datum::{Bytes, Datum};
use crate::host::Host;
use std::rc::Rc;
use std::sync::Arc;
use wb_commands::Result;
use wb_engine::{InferiorId, Selection};
use wb_expr::{Builtin, Value};
use wb_symbols::LoadedModule;
use wb_sys::text;
use wb_target::{Address, Machine};

requests![
    inferiors,
    inferior_facts,
    main_name,
    modules,
    module_at,
    code_name,
    read_memory,
    write_memory,
    set_arguments,
    set_environment,
    clear_environment,
    use_symbols,
    mapped_files,
];

/// A script's record of a file holds a handle, so the number is not used again while it lasts.
pub fn module_id(loaded: &LoadedModule) -> usize {
    Arc::as_ptr(&loaded.module) as usize
}

fn inferiors(host: &mut Host) -> Result<Vec<InferiorId>> {
    Ok(host.engine().inferiors().map(|it| it.id).collect())
}

fn inferior_facts(host: &mut Host, id: InferiorId) -> Result<Option<Datum>> {
    Ok(host.engine().inferior(id).ok().map(|inferior| {
        let is_remote = inferior.host().is_some_and(|it| it.is_live() && !it.is_local());
        let stub = host.engine().connection().filter(|_| is_remote);
        record! {
            "stub": stub.map(|it| (it.address, it.is_extended)),
            "core_file": inferior.core_file.as_ref().map(text::from_os),
            "pid": inferior.pid(),
            "is_live": inferior.is_live(),
            "was_attached": inferior.was_attached(),
            "arguments": inferior.setup.arguments.as_str(),
            "executable": inferior.executable.as_ref().map(text::from_os),
            "main_module": inferior.main_module().and(inferior.program.executable()).map(module_id),
            "architecture": wb_arch::HOST.arch().to_string(),
        }
    }))
}

fn main_name(host: &mut Host, id: InferiorId) -> Result<Option<String>> {
    Ok(host.engine().inferior(id)?.program.main_function().map(|it| it.name()))
}

fn modules(host: &mut Host, id: InferiorId) -> Result<Vec<Datum>> {
    let inferior = host.engine().inferior(id)?;
    let describe = |loaded: &LoadedModule| {
        record! {
            "id": module_id(loaded),
            "handle": Rc::new(loaded.clone()),
            "name": loaded.module.name(),
            "is_main": inferior.main_module().is_some() && inferior.program.executable() == Some(loaded),
            "is_file": loaded.module.path().is_some(),
            "build_id": loaded.module.build_id().map(|id| Bytes(id.to_vec())),
        }
    };
    let shown = inferior.program.modules().iter().filter(|it| !wb_engine::is_ours(&it.module));
    Ok(shown.map(describe).collect())
}

/// Each region's file, start, end and offset.
fn mapped_files(_: &mut Host, core: String) -> Result<Vec<(String, u64, u64, u64)>> {
    let regions = wb_commands::cores::mapped_files(&text::to_path(&core))?.unwrap_or_default();
    Ok(regions.into_iter().map(|it| (it.name, it.start, it.end, it.offset)).collect())
}

fn module_at(host: &mut Host, id: InferiorId, address: u64) -> Result<Option<usize>> {
    Ok(host.engine().inferior(id)?.program.module_at(address).map(module_id))
}

fn code_name(host: &mut Host, address: u64) -> Result<Option<String>> {
    Ok(host.program()?.describe_address(address).map(|(name, _)| name))
}

/// A selected wave is kept, since it may see more than the host does.
fn place_in(host: &Host, id: InferiorId) -> Selection {
    Some(host.selection()).filter(|it| it.inferior == id).unwrap_or(Selection::of_inferior(id))
}

fn read_memory(
    host: &mut Host,
    id: InferiorId,
    at: Datum,
    offset: u64,
    length: usize,
) -> Result<Bytes> {
    let (place, address) = address_of(host, id, at)?;
    let mut bytes = vec![0; length];
    host.engine().view(place)?.read_memory(address.plus(offset), &mut bytes)?;
    Ok(Bytes(bytes))
}

fn write_memory(host: &mut Host, id: InferiorId, at: Datum, Bytes(bytes): Bytes) -> Result {
    let (place, address) = address_of(host, id, at)?;
    Ok(host.evaluation(place).write_memory(address, &bytes)?)
}

/// A number, or a value, which knows its address space and its lane.
fn address_of(host: &mut Host, id: InferiorId, at: Datum) -> Result<(Selection, Address)> {
    if let Datum::Integer(number) = at {
        // In a wave, a number may be the generic address of private or shared memory.
        let place = place_in(host, id);
        let number = Value::from_integer(Builtin::UnsignedLong.ty(), number);
        return Ok((place, number.to_address(&host.evaluation(place))?));
    }
    let held: Rc<crate::host::Held> = crate::datum::FromDatum::from_datum(at)?;
    let home = host.home_of(&held);
    let address = held.value.to_address(&host.evaluation(home))?;
    Ok((if home.inferior == id { home } else { place_in(host, id) }, address))
}

fn set_arguments(host: &mut Host, id: InferiorId, arguments: String) -> Result {
    host.engine_mut()?.inferior_mut(id)?.setup.arguments = arguments;
    Ok(())
}

fn set_environment(host: &mut Host, id: InferiorId, name: String, value: Option<String>) -> Result {
    let environment = &mut host.engine_mut()?.inferior_mut(id)?.setup.environment;
    match value {
        Some(value) => environment.insert(text::to_os(&name), text::to_os(&value)),
        None => environment.remove(&text::to_os(&name)),
    };
    Ok(())
}

fn clear_environment(host: &mut Host, id: InferiorId) -> Result {
    host.engine_mut()?.inferior_mut(id)?.setup.environment.clear();
    Ok(())
}

/// Describes an inferior's program by another file of the same build.
fn use_symbols(host: &mut Host, id: InferiorId, path: String) -> Result {
    let path = text::to_path(&path);
    host.debugger()?.with_selection(Selection::of_inferior(id), |it| {
        Ok(it.session.load_symbols(Some(&path))?)
    })
}
