//! A dispatch's work-groups: how far each has come, and going to one by its coordinates.

use crate::table::Table;
use crate::{Debugger, Result};
use wb_session::gpu::{Unstarted, WorkItemSearch};

pub fn register(table: &mut Table) {
    table.add(
        "focus",
        focus,
        "Select a work-item by its coordinates, running until it has started if need be.\nUsage: \
         focus [block X[,Y[,Z]]] [thread X[,Y[,Z]]]\nWhat is left out stays as it is. With the \
         name of a window, it is \"tui focus\".",
    );
}

pub fn coordinates(text: &str) -> Result<[u32; 3]> {
    let numbers: Option<Vec<u32>> = text
        .trim_matches(['(', ')', '[', ']'])
        .split(',')
        .map(|number| number.parse().ok())
        .collect();
    let numbers = numbers
        .filter(|numbers| numbers.len() <= 3)
        .ok_or_else(|| error!("Invalid coordinates \"{text}\": give X, X,Y or X,Y,Z."))?;
    Ok(std::array::from_fn(|axis| numbers.get(axis).copied().unwrap_or(0)))
}

pub(super) fn focus(debugger: &mut Debugger, arguments: &str) -> Result {
    if crate::screen::names_window(arguments) {
        return crate::screen::focus(debugger, arguments);
    }
    let mut block = None;
    let mut item = None;
    for pair in arguments.replace(", ", ",").split_whitespace().collect::<Vec<_>>().chunks(2) {
        match pair {
            ["block", position] => block = Some(coordinates(position)?),
            ["thread", position] => item = Some(coordinates(position)?),
            _ => bail!("Usage: focus [block X,Y,Z] [thread X,Y,Z]"),
        }
    }
    debugger.focus(block, item)
}

impl Debugger {
    pub fn focus(&mut self, block: Option<[u32; 3]>, item: Option<[u32; 3]>) -> Result {
        let wanted = match self.session.find_work_item(block, item)? {
            WorkItemSearch::Found(selection) => return self.switch_to(selection),
            WorkItemSearch::Unstarted(wanted) => wanted,
        };
        let standing =
            if wanted.is_inferred { "has not started, or has ended" } else { "has not started" };
        let passing =
            if wanted.in_the_way.is_empty() { "" } else { ", past other waves' breakpoint hits" };
        say!(self, "That work-item {standing}; running until it starts{passing}.");
        self.show_events();
        self.session.run_to_work_item(wanted)?;
        self.wait_for_stop()
    }

    /// Under a listing of what is resident, says how much of each dispatch is still to come.
    pub fn show_unstarted_groups(&self) {
        self.session.unstarted_groups().iter().for_each(|it| self.show_unstarted(it));
    }

    pub(super) fn show_unstarted(
        &self,
        Unstarted { dispatch, count, of_groups, is_inferred }: &Unstarted,
    ) {
        let standing = if *is_inferred { "Not started, or ended" } else { "Not started" };
        let waiting = super::crowds::counted(*count as usize, "work-group");
        say!(self, "{standing}: {waiting} of the {of_groups} in dispatch {dispatch}.");
    }
}
