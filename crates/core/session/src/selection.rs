//! The selected inferior, thread, lane and frame.

use crate::{Error, ErrorKind, Result, Session};
use wb_engine::{Inferior, InferiorId, Selection, Thread, ThreadKey};
use wb_symbols::Program;

#[must_use]
pub struct SavedSelection(Selection);

impl Session {
    pub fn selection(&self) -> Selection {
        self.selection
    }

    pub fn inferior(&self) -> &Inferior {
        self.engine
            .inferior(self.selection.inferior)
            .expect("the selected inferior cannot be removed")
    }

    pub fn program(&self) -> &Program {
        &self.inferior().program
    }

    /// The selected thread, unless there is none or it has ended.
    pub fn thread(&self) -> Option<&Thread> {
        self.engine.thread(self.selection.thread?).ok()
    }

    pub fn select(&mut self, selection: Selection) {
        self.selection = selection;
    }

    /// The thread also remembers the lane, for when it is next selected.
    pub fn select_lane(&mut self, selection: Selection) -> Result {
        let key = selection
            .thread
            .ok_or_else(|| Error::of_kind(ErrorKind::NotRunning, "No thread selected."))?;
        self.engine.thread_mut(key)?.lane = selection.lane;
        self.selection = selection;
        Ok(())
    }

    pub fn select_frame(&mut self, level: usize) {
        self.selection.frame = level;
    }

    /// The selected thread if it is that inferior's, and otherwise its first.
    pub fn selection_in(&self, id: InferiorId) -> Selection {
        let own = self.thread().filter(|thread| thread.key.inferior == id);
        let thread = own.or_else(|| self.engine.threads_of(id).next());
        thread.map_or(Selection::of_inferior(id), |thread| self.engine.selection_of(thread.key))
    }

    /// The inferior that is left is kept until [`Self::restore_selection`].
    pub fn select_for_now(&mut self, selection: Selection) -> SavedSelection {
        self.saved_inferiors.push(self.selection.inferior);
        SavedSelection(std::mem::replace(&mut self.selection, selection))
    }

    /// Goes back as far as the frame, the thread and the process are still there.
    pub fn restore_selection(&mut self, SavedSelection(before): SavedSelection) {
        self.saved_inferiors.pop();
        match self.engine.inferior(before.inferior).map(Inferior::host) {
            Ok(Some(_)) => {
                self.selection = before;
                self.leave_lost_frame();
            }
            Ok(None) => self.selection = Selection::of_inferior(before.inferior),
            Err(_) => {}
        }
    }

    pub(crate) fn leave_lost_frame(&mut self) {
        if self.selection.frame > 0 && self.engine.frame(self.selection).is_err() {
            self.selection.frame = 0;
        }
    }

    /// Whether it is selected, or will be again.
    pub fn is_in_use(&self, id: InferiorId) -> bool {
        id == self.selection.inferior || self.saved_inferiors.contains(&id)
    }

    /// Lists every resident wave as a thread, and drops those that have ended.
    pub fn refresh_waves(&mut self) -> Result {
        self.engine.refresh_waves()
    }

    /// By its number among the threads of all inferiors.
    pub fn find_thread(&mut self, global: u64) -> Result<Option<ThreadKey>> {
        let find = |session: &Self| {
            session.engine.threads().find(|it| it.global == global).map(|it| it.key)
        };
        if find(self).is_none() {
            self.refresh_waves()?;
        }
        Ok(find(self))
    }

    pub fn name_thread(&mut self, key: ThreadKey, name: Option<String>) -> Result {
        self.engine.thread_mut(key)?.given_name = name;
        Ok(())
    }

    pub fn name_lane(&mut self, key: ThreadKey, lane: u32, name: Option<String>) -> Result {
        let names = &mut self.engine.thread_mut(key)?.lane_names;
        match name {
            Some(name) => names.insert(lane, name),
            None => names.remove(&lane),
        };
        Ok(())
    }
}
