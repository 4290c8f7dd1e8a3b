//! Planning a move of a few instructions, for warps of one multiprocessor that are at one place.

use std::collections::BTreeSet;

use wb_target::{ThreadId, lanes_of};

use crate::card::Card;
use crate::route::Route;

pub struct ShortMove {
    /// As many of them as can safely move together.
    pub ids: Vec<ThreadId>,
    pub stops: Vec<u64>,
    /// No stop can be placed, so the one warp must take a single step.
    pub must_step: bool,
}

impl Card {
    pub fn short_move(
        &self,
        mut ids: Vec<ThreadId>,
        pc: u64,
        is_goal: &dyn Fn(u64) -> bool,
    ) -> ShortMove {
        let warps = ids.iter().filter_map(|&id| Some(self.warp(id).ok()?.1));
        let pcs = warps.flat_map(|warp| lanes_of(warp.live).map(|lane| warp.pc_of(lane)));
        let others: BTreeSet<u64> = pcs.filter(|&other| other != pc).collect();
        let code = |pc| self.instruction_at(pc);
        let route_past = |exposed: &[u64]| {
            let may_stop = |at| !exposed.contains(&at) || self.sites.is_wanted(at);
            let mut route = Route::new(&code, true);
            route.add(&(pc, Vec::new()), &|at| is_goal(at) && may_stop(at));
            let must_step = route.stops.contains(&pc);
            // Lanes that are elsewhere stop as soon as they get a turn.
            others.iter().for_each(|&other| route.add(&(other, Vec::new()), &may_stop));
            (route, must_step)
        };
        let (mut route, mut must_step) = route_past(&[]);
        let exposed = route.exposed_stops();
        if ids.len() > 1 && !must_step && !exposed.is_empty() {
            (route, must_step) = route_past(&exposed);
        }
        if must_step || !route.exposed_stops().is_empty() {
            ids.truncate(1);
        }
        let mut stops = route.stops;
        stops.retain(|&stop| stop != pc && self.images.code_at(stop).is_some());
        ShortMove { ids, stops, must_step }
    }
}
