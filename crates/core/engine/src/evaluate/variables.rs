//! The convenience variables that describe the selection, and so are worked out each time.

use crate::thread::group_position;
use crate::{Engine, Selection};
use wb_expr::{Value, string_value};

impl Engine {
    /// The names, without `$`, that `show convenience` lists beside the stored variables.
    pub const COMPUTED_VARIABLES: [&str; 18] = [
        "_inferior",
        "_inferior_thread_count",
        "_thread",
        "_gthread",
        "_thread_systag",
        "_thread_name",
        "_lane",
        "laneid",
        "_lane_count",
        "_lane_systag",
        "_lane_name",
        "_agent",
        "_queue",
        "_dispatch",
        "_wave_id",
        "_dispatch_pos",
        "_thread_workgroup_pos",
        "_lane_workgroup_pos",
    ];

    pub(super) fn computed_variable(&self, selection: Selection, name: &str) -> Option<Value> {
        let thread = selection.thread.and_then(|key| self.threads.get(&key));
        if name == super::signal_info::NAME {
            return self.signal_info(selection);
        }
        if !Self::COMPUTED_VARIABLES.contains(&name) {
            return None;
        }
        let wave = thread.and_then(|thread| thread.wave.as_deref());
        let place = wave.and_then(|wave| wave.place);
        let number = |value: Option<u64>| Value::integer(value.unwrap_or(0) as i64);
        let text = |value: Option<String>| string_value(&value.unwrap_or_default());
        let index = place.map_or("?".into(), |place| place.index_in_group.to_string());
        let position = wave.map(|wave| format!("{}/{index}", group_position(wave)));
        Some(match name {
            "_inferior" => number(Some(selection.inferior.0.into())),
            "_inferior_thread_count" => {
                number(Some(self.threads_of(selection.inferior).count() as u64))
            }
            "_thread" => number(thread.map(|thread| thread.key.number)),
            "_gthread" => number(thread.map(|thread| thread.global)),
            "_thread_systag" => text(thread.map(|thread| thread.label())),
            "_thread_name" => text(thread.and_then(|thread| self.thread_name(thread))),
            "_lane" | "laneid" => number(wave.map(|_| selection.lane.into())),
            "_lane_count" => number(
                thread.filter(|thread| thread.is_wave()).map(|thread| thread.used_lanes().into()),
            ),
            "_lane_systag" => text(thread.map(|thread| thread.lane_label(selection.lane))),
            "_lane_name" => {
                text(thread.and_then(|thread| thread.lane_names.get(&selection.lane).cloned()))
            }
            "_agent" => number(wave.map(|wave| wave.agent)),
            "_queue" => number(wave.map(|wave| wave.queue)),
            "_dispatch" => number(place.map(|place| place.dispatch)),
            "_wave_id" if wave.is_none() => Value::void(),
            "_wave_id" | "_dispatch_pos" => text(position),
            "_thread_workgroup_pos" => text(wave.map(|_| index)),
            _ => text(wave.zip(place).map(|(wave, place)| {
                let [x, y, z] = place.work_item(wave.size, selection.lane).thread_index;
                format!("[{x},{y},{z}]")
            })),
        })
    }
}
