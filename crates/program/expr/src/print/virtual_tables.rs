//! An object's virtual tables, as `info vtbl` lists them.

use std::collections::BTreeMap;
use std::fmt::Write;

use wb_target::Address;

use super::format_address;
use crate::builtin::Classify;
use crate::evaluate::members::{base_value, class_name, virtual_table};
use crate::{Context, Result, Value};

const MAX_SUBOBJECTS: usize = 4096;

pub fn describe_virtual_tables(value: &Value, cx: &dyn Context) -> Result<String> {
    let mut object = value.referent(cx)?;
    if object.ty().is_pointer() {
        object = crate::evaluate::dereference(&object, cx)?;
    }
    if !object.ty().is_dynamic_class() {
        return Ok("This object does not have a virtual function table\n".to_owned());
    }
    // Bases at one address share a table, which has the slots of them all.
    let mut tables: BTreeMap<Address, (Value, u64)> = BTreeMap::new();
    let mut pending = vec![
        cx.options().object.then(|| crate::dynamic_value(&object, cx)).flatten().unwrap_or(object),
    ];
    for _ in 0..MAX_SUBOBJECTS {
        let Some(part) = pending.pop() else { break };
        let slots = part
            .ty()
            .methods(|_| true)
            .iter()
            .filter_map(|method| Some(method.virtual_slot? + 1))
            .max()
            .unwrap_or(0);
        for base in part.ty().bases().iter().rev().filter(|base| base.ty.is_dynamic_class()) {
            pending.push(base_value(&part, base, cx)?);
        }
        let address = part
            .address()
            .ok_or_else(|| error!("Attempt to take address of value not located in memory."))?;
        let (_, most) = tables.entry(address).or_insert((part, 0));
        *most = slots.max(*most);
    }
    let mut out = String::new();
    for (address, (part, slots)) in tables.iter().filter(|(_, (_, slots))| *slots > 0) {
        let table = virtual_table(part, cx)?;
        let gap = if out.is_empty() { "" } else { "\n" };
        let _ = writeln!(
            out,
            "{gap}vtable for '{}' @ {table} (subobject @ {address}):",
            class_name(part.ty())
        );
        for slot in 0..(*slots).min(1 << 16) {
            let entry = cx.machine().read_u64(table.plus(8 * slot));
            let shown = entry.map_or_else(
                |error| format!("<error: {error}>"),
                |code| format_address(Address::global(code), cx),
            );
            let _ = writeln!(out, "[{slot}]: {shown}");
        }
    }
    Ok(out)
}
