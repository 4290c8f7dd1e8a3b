//! `info registers`.

use crate::table::{Class, Table};
use crate::{Debugger, Result};
use wb_expr::{Context, Overlay, PrintOptions};
use wb_target::{Machine, RegisterGroup, RegisterInfo, RegisterKind};

const GROUPS: [(&str, RegisterGroup); 5] = [
    ("general", RegisterGroup::General),
    ("float", RegisterGroup::Float),
    ("vector", RegisterGroup::Vector),
    ("scalar", RegisterGroup::Scalar),
    ("system", RegisterGroup::System),
];

pub fn register(table: &mut Table) {
    table.class = Class::Data;
    table
        .add(
            "info registers",
            |debugger, names| show(debugger, if names.is_empty() { "general" } else { names }),
            "Show the selected frame's registers.\nUsage: info registers [NAME | GROUP]...\nThe \
             groups are general, float, vector, scalar, system and all.",
        )
        .alias(&["info r"]);
    table.add(
        "info all-registers",
        |it, names| show(it, if names.is_empty() { "all" } else { names }),
        "Show every register of the selected frame.",
    );
    table.add(
        "info float",
        |debugger, _| show(debugger, "float"),
        "Show the floating-point registers.",
    );
    table.add("info vector", |debugger, _| show(debugger, "vector"), "Show the vector registers.");
    table.class = Class::Support;
    table.add(
        "maintenance print register-groups",
        list_groups,
        "List the selected thread's registers, with the size and the groups of each.",
    );
}

/// Scripts split each row into GDB's seven columns.
fn list_groups(debugger: &mut Debugger, _: &str) -> Result {
    debugger.session.selected_frame("The program has no registers now.")?;
    let all = debugger.session.evaluation(debugger.session.selection()).registers();
    say!(debugger, " Name         Nr  Rel Offset    Size  Type            Groups");
    let mut offset = 0;
    for RegisterInfo { id, name, size, kind, groups } in all {
        let own = GROUPS.iter().filter(|(_, group)| groups.contains(group));
        let groups = own.map(|(name, _)| *name).chain(["all"]).collect::<Vec<_>>().join(",");
        let kind = match kind {
            RegisterKind::Signed => "signed",
            RegisterKind::Unsigned => "unsigned",
            RegisterKind::CodePointer => "code_ptr",
            RegisterKind::DataPointer => "data_ptr",
            RegisterKind::Flags(_) => "flags",
            RegisterKind::Extended => "i387_ext",
            RegisterKind::Packed => "packed",
            RegisterKind::PerLane => "per_lane",
        };
        say!(debugger, " {name:10} {0:4} {0:4} {offset:6} {size:7}  {kind:15} {groups}", id.0);
        offset += size;
    }
    Ok(())
}

/// A register in hexadecimal, and in its own type's way.
fn texts(name: &str, context: &dyn Context) -> wb_expr::Result<(String, String)> {
    let value = wb_expr::evaluate(&format!("${name}"), context)?;
    let hex = PrintOptions { format: Some('x'), ..context.options().clone() };
    Ok((
        wb_expr::format_plain(&value, &Overlay::with_options(context, &hex))?,
        wb_expr::format_plain(&value, context)?,
    ))
}

fn show(debugger: &mut Debugger, names: &str) -> Result {
    debugger.session.selected_frame("The program has no registers now.")?;
    let context = debugger.session.evaluation(debugger.session.selection());
    let all = context.registers();
    for word in names.split_whitespace() {
        let name = word.trim_start_matches('$');
        let by_name: Vec<&RegisterInfo> = all.iter().filter(|it| it.name == name).collect();
        let alias = match name {
            "pc" => all.iter().find(|it| it.kind == RegisterKind::CodePointer),
            "sp" => all
                .iter()
                .find(|it| it.id == wb_arch::HOST.stack_pointer() && !context.arch().is_gpu()),
            "fp" => all
                .iter()
                .find(|it| it.id == wb_arch::HOST.frame_pointer() && !context.arch().is_gpu()),
            _ => None,
        };
        let rows: Vec<(&str, &RegisterInfo)> = match (
            by_name.first().copied().or(alias),
            GROUPS.iter().find(|(group, _)| group.starts_with(name)),
        ) {
            (Some(register), _) => vec![(name, register)],
            (None, Some((_, group))) => all
                .iter()
                .filter(|it| it.groups.contains(group))
                .map(|it| (&*it.name, it))
                .collect(),
            (None, None) if name == "all" => all.iter().map(|it| (&*it.name, it)).collect(),
            (None, None) => {
                let (hex, natural) = texts(name, &context)
                    .ok()
                    .filter(|(_, it)| it != "void")
                    .ok_or_else(|| error!("Invalid register `{name}'"))?;
                say!(debugger, "{name:14} {hex:19} {natural}");
                continue;
            }
        };
        for (name, register) in rows {
            match (texts(&register.name, &context), register.kind) {
                (Err(error), _) => say!(debugger, "{name:14} <{error}>"),
                (Ok((hex, _)), RegisterKind::Packed | RegisterKind::PerLane) => {
                    say!(debugger, "{name:14} {hex}")
                }
                (Ok((hex, _)), _) if hex.starts_with('<') => say!(debugger, "{name:14} {hex}"),
                (Ok((_, natural)), RegisterKind::Extended) => {
                    let raw: String = context
                        .read_register(register.id)?
                        .iter()
                        .rev()
                        .map(|byte| format!("{byte:02x}"))
                        .collect();
                    say!(debugger, "{name:14} {natural:19} (raw 0x{raw})");
                }
                (Ok((hex, natural)), _) => say!(debugger, "{name:14} {hex:19} {natural}"),
            }
        }
    }
    Ok(())
}
