//! The register window. Of a vector register it shows the selected lane.

use crate::text::{CYAN, PLAIN, Pane, REVERSE, Row, Size};
use std::collections::HashMap;
use wb_commands::Debugger;
use wb_engine::Selection;
use wb_expr::Context;
use wb_target::{Machine, RegisterGroup, RegisterInfo, RegisterKind};

#[derive(Default)]
pub struct RegisterWindow {
    /// Where the values were read, by the count of resumptions and the selection.
    moment: Option<(u64, Selection)>,
    values: HashMap<String, String>,
    /// As they were before the thread last moved.
    earlier: HashMap<String, String>,
    top: usize,
}

fn text_of(register: &RegisterInfo, context: &dyn Context) -> wb_expr::Result<String> {
    let value = wb_expr::register_value(register, context)?;
    if matches!(register.kind, RegisterKind::Flags(_) | RegisterKind::Extended)
        || value.absence(context)?.is_some()
    {
        return wb_expr::format_plain(&value, context);
    }
    let bytes = value.bytes(context)?;
    let lane = context.machine().lane() as usize;
    let bytes = if register.kind == RegisterKind::PerLane {
        bytes.chunks(4).nth(lane).unwrap_or(bytes)
    } else {
        bytes
    };
    let digits: String = bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect();
    Ok(format!("0x{:0>1}", digits.trim_start_matches('0')))
}

impl RegisterWindow {
    pub fn draw(
        &mut self,
        debugger: &mut Debugger,
        group: RegisterGroup,
        size: Size,
        scrolled: i64,
    ) -> Pane {
        let mut title = format!("{group:?} registers");
        if crate::stopped_frame(debugger).is_none() {
            return Pane::message(&title, "No stopped thread is selected.");
        }
        let resumptions = debugger.session.resumptions();
        let selection = debugger.session.selection();
        match self.moment.replace((resumptions, selection)) {
            Some((_, before)) if before != selection => self.earlier.clear(),
            Some((before, _)) if before != resumptions => {
                self.earlier = std::mem::take(&mut self.values)
            }
            _ => {}
        }
        let context = debugger.session.evaluation(selection);
        if context.arch().is_gpu() {
            title += &format!(", in lane {}", selection.lane);
        }
        let mut registers = context.registers();
        registers.retain(|register| register.groups.contains(&group));
        // A wave has hundreds of numbered registers, which would push its pc and masks out of
        // sight.
        let is_numbered = |it: &RegisterInfo| it.name.trim_end_matches(char::is_numeric).len() == 1;
        registers.sort_by_key(|register| context.arch().is_gpu() && is_numbered(register));
        self.values = (registers.iter())
            .map(|it| {
                (it.name.clone(), text_of(it, &context).unwrap_or_else(|_| "<unavailable>".into()))
            })
            .collect();
        let name_width =
            registers.iter().map(|register| register.name.len()).max().unwrap_or(0) + 1;
        let value_width =
            self.values.values().map(String::len).max().unwrap_or(0).clamp(10, 34) + 2;
        let cell = |register: &RegisterInfo| {
            let text = &self.values[&register.name];
            let has_changed =
                self.earlier.get(&register.name).is_some_and(|earlier| earlier != text);
            let value =
                Row::of(if has_changed { REVERSE } else { PLAIN }, text).fitted(value_width - 1);
            Row::of(CYAN, &format!(" {:name_width$}", register.name)).then(value)
        };
        let rows = registers.chunks((size.width / (name_width + value_width)).max(1));
        self.top = self
            .top
            .saturating_add_signed(scrolled as isize)
            .min((rows.len() + 1).saturating_sub(size.height));
        let rows =
            rows.skip(self.top).map(|row| row.iter().map(cell).fold(Row::default(), Row::then));
        Pane { title, rows: rows.collect() }
    }
}
