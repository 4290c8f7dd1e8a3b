//! A launcher for the benchmark: `scripted_ranks NODES RANKS-PER-NODE`. Each node has a real relay,
//! but no agents and no program. A script sends that relay each rank's own reports.

use std::io;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::Command;
use std::time::Duration;
use wb_job::RankSet;
use wb_job::net::link::{Link, Secret, Wire};
use wb_job::net::route;
use wb_job::protocol::*;

const ODD_RANK: u32 = 17;

fn replies(rank: u32, order: &Order) -> Vec<News> {
    let answer = |text: &str, outcome| {
        let printed = vec![Text { is_error: false, text: text.into() }];
        News::Answer(order.id, Answer { printed, outcome })
    };
    let place = |name: &str| Place { function: Some(name.into()), ..Place::default() };
    match &order.request {
        Request::Commands { lines, .. } if lines[0].starts_with("run") => {
            let whereabouts = Whereabouts { inside: None, place: place("report") };
            let stop = Stop { cause: Cause::Plain, whereabouts };
            vec![
                News::Stop(stop.clone()),
                News::State(State::Stopped(stop)),
                answer("", Outcome::Done),
            ]
        }
        Request::Commands { .. } => {
            vec![answer(if rank == ODD_RANK { "8" } else { "40" }, Outcome::Done)]
        }
        Request::Stacks { .. } => {
            let last = if rank == ODD_RANK { "load" } else { "report" };
            let frames = ["main", "solve", "step", last].map(place).into();
            vec![answer("", Outcome::Stacks(vec![Stack { waves: 0, frames }]))]
        }
        _ => vec![answer("", Outcome::Done)],
    }
}

/// Starts a relay as a node's first agent does, but at an address of its own.
fn start_relay(executable: &str, route: &str, secret: &Secret, node: u32) -> io::Result<Link> {
    let name = format!("wavebreak-scripted-{}-{node}", std::process::id());
    let address = SocketAddr::from_abstract_name(name)?;
    Command::new(executable)
        .args([wb_job::ARGUMENT, "gpu=", "relay", route])
        .stdin(OwnedFd::from(UnixListener::bind_addr(&address)?))
        .spawn()?;
    let wire = Wire::of_socket(UnixStream::connect_addr(&address)?)?;
    route::call(wire, secret, Duration::from_secs(60))
}

fn be_node(link: Link, ranks: std::ops::Range<u32>, size: u32) -> io::Result<()> {
    let Link { reader, writer, .. } = link;
    writer.start_heartbeat();
    let tell = |rank, news| writer.send(&Report { ranks: RankSet::one(rank), news });
    let host = format!("node{}", ranks.start);
    for rank in ranks {
        tell(rank, News::Joined { size, host: host.clone() })?;
    }
    for order in reader.messages::<Order>() {
        for rank in order.ranks.iter() {
            replies(rank, &order).into_iter().try_for_each(|news| tell(rank, news))?;
        }
    }
    Ok(())
}

fn main() {
    let words: Vec<String> = std::env::args().collect();
    let [nodes, each] = [1, 2].map(|index| words[index].parse::<u32>().expect("a count"));
    let executable = &words[3];
    let route = &words[words.len() - 1];
    let secret = Secret::receive().expect("the secret");
    wb_job::net::allow_many_links();
    std::thread::scope(|scope| {
        for node in 0..nodes {
            let link = start_relay(executable, route, &secret, node).expect("a relay");
            scope.spawn(move || {
                be_node(link, node * each..(node + 1) * each, nodes * each).expect("a link")
            });
        }
    });
}
