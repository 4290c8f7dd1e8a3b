//! The tree of links, with scripted agents.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};
use wb_job::RankSet;
use wb_job::net::hub::{Event, Hub};
use wb_job::net::link::{Link, Secret, Side, Wire};
use wb_job::net::relay;
use wb_job::protocol::*;

const PATIENCE: Duration = Duration::from_secs(60);

fn call<T: Send + 'static>(hub: &Hub<T>, secret: &Secret, own: &Identity) -> Link {
    let (near, far) = UnixStream::pair().unwrap();
    let inbox = hub.inbox();
    std::thread::spawn(move || inbox.serve(inbox.secure(Wire::of_socket(far).unwrap()).unwrap()));
    Link::secure(Wire::of_socket(near).unwrap(), Side::Caller, secret, own, PATIENCE).unwrap()
}

fn join<T: Send + 'static>(hub: &Hub<T>, secret: &Secret, rank: u32) -> Link {
    let link = call(hub, secret, &Identity::own());
    let news = News::Joined { size: 8, host: "node".into() };
    link.writer.send(&Report { ranks: RankSet::one(rank), news }).unwrap();
    link
}

fn next(hub: &mut Hub<()>) -> Report {
    match hub.next(Some(Instant::now() + PATIENCE)) {
        Some(Event::Report(report)) => report,
        _ => panic!("no report"),
    }
}

#[test]
fn an_agent_of_another_version_is_refused_by_name() {
    let secret = Secret::new().unwrap();
    let mut hub = Hub::new(secret.clone()).unwrap();
    let other = Identity { version: "wavebreak 9.9".into(), host: "node7".into() };
    let link = call(&hub, &secret, &other);
    assert_eq!(next(&mut hub).news, News::Refused(Refusal::Version(other)));
    assert_eq!(link.reader.messages::<Order>().count(), 0);
}

#[test]
fn a_malformed_message_costs_only_its_own_link_and_none_speaks_for_another() {
    let secret = Secret::new().unwrap();
    let mut hub = Hub::new(secret.clone()).unwrap();
    let links = [0, 1].map(|rank| join(&hub, &secret, rank));
    while hub.linked().len() < 2 {
        next(&mut hub);
    }
    links[0].writer.send(&Report { ranks: RankSet::one(1), news: News::Lost }).unwrap();
    links[0].writer.send(&(vec![(5u32, 2u32)], 0u8)).unwrap();
    let report = next(&mut hub);
    assert_eq!((report.ranks, report.news), (RankSet::one(0), News::Lost));
    assert_eq!(hub.linked(), RankSet::one(1));
}

#[test]
fn stacked_relays_pass_on_each_answer_and_merge_equal_ones() {
    let secret = Secret::new().unwrap();
    let new_hub = || Hub::new(secret.clone()).unwrap();
    let mut front = Hub::<()>::new(secret.clone()).unwrap();
    let middle = new_hub();
    for node in 0..2 {
        let lowest = new_hub();
        for rank in 4 * node..4 * node + 4 {
            let Link { reader, writer, .. } = join(&lowest, &secret, rank);
            std::thread::spawn(move || {
                for order in reader.messages::<Order>() {
                    let answer = Answer { printed: Vec::new(), outcome: Outcome::Truth(rank == 5) };
                    writer
                        .send(&Report { ranks: order.ranks, news: News::Answer(order.id, answer) })
                        .unwrap();
                }
            });
        }
        let link = call(&middle, &secret, &Identity::own());
        std::thread::spawn(move || relay::serve(lowest, link));
    }
    let link = call(&front, &secret, &Identity::own());
    std::thread::spawn(move || relay::serve(middle, link));
    while front.linked().len() < 8 {
        next(&mut front);
    }
    // A relay does not wait for long, so on a busy machine one round may merge less.
    let rounds = (0..10).map(|id| {
        front.send(&Order { id, ranks: RankSet::below(8), request: Request::Truth(String::new()) });
        let mut answered = RankSet::default();
        let mut reports = 0;
        while answered.len() < 8 {
            let Report { ranks, news: News::Answer(_, answer) } = next(&mut front) else {
                continue;
            };
            assert!(ranks.iter().all(|rank| answer.outcome == Outcome::Truth(rank == 5)));
            assert!(!answered.meets(&ranks));
            answered.add(&ranks);
            reports += 1;
        }
        reports
    });
    assert_eq!(rounds.min(), Some(2));
}
