//! How the parts of a job find each other. A route is no secret: it goes on command lines.
//!
//! Within a machine they use abstract Unix sockets, which leave no file behind. The front end also
//! reserves a TCP port, but listens there only once a relay on another machine has asked it to, by
//! a line that the launcher passes on.

use super::link::{Link, Secret, Side, Wire};
use crate::protocol::{Identity, VERSION};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socket_with};
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::process::parent_id;
use std::str::FromStr;
use std::time::{Duration, Instant};

pub const CALL_FROM_AFAR: &str = "wavebreak: a relay on another machine is calling.";
/// How long a relay tries to reach the front end.
const PATIENCE: Duration = Duration::from_secs(60);
const PATIENCE_PER_ADDRESS: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Endpoint {
    FrontEnd,
    Relay,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    job: u64,
    addresses: Vec<SocketAddr>,
}

fn stream_socket(family: AddressFamily) -> io::Result<OwnedFd> {
    Ok(socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?)
}

fn own_addresses() -> io::Result<Vec<IpAddr>> {
    let all = if_addrs::get_if_addrs()?.into_iter().map(|interface| interface.ip());
    Ok(all.filter(|address| address.is_ipv4() && !address.is_loopback()).collect())
}

impl Route {
    /// Also gives the TCP socket, bound but not listening. Without `address`, other machines try
    /// each IPv4 address of this one.
    pub fn new(address: Option<&str>) -> io::Result<(Self, OwnedFd)> {
        let (bound, addresses) = match address {
            Some(name) => {
                let found = (name, 0).to_socket_addrs()?.next();
                let found = found.ok_or(io::ErrorKind::AddrNotAvailable)?;
                (found, vec![found.ip()])
            }
            None => ((Ipv4Addr::UNSPECIFIED, 0).into(), own_addresses()?),
        };
        let family = if bound.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = stream_socket(family)?;
        rustix::net::bind(&socket, &bound)?;
        let port = SocketAddr::try_from(rustix::net::getsockname(&socket)?)?.port();
        let job = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let addresses = addresses.into_iter().map(|address| (address, port).into()).collect();
        Ok((Self { job, addresses }, socket))
    }

    fn local_address(&self, endpoint: Endpoint) -> io::Result<SocketAddrUnix> {
        let part = match endpoint {
            Endpoint::FrontEnd => "front-end",
            Endpoint::Relay => "relay",
        };
        let name = format!("wavebreak-job-{:016x}-{part}", self.job);
        Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
    }

    pub fn bind(&self, endpoint: Endpoint) -> io::Result<OwnedFd> {
        let socket = stream_socket(AddressFamily::UNIX)?;
        rustix::net::bind(&socket, &self.local_address(endpoint)?)?;
        Ok(socket)
    }

    pub fn connect(&self, endpoint: Endpoint) -> io::Result<Wire> {
        let socket = stream_socket(AddressFamily::UNIX)?;
        rustix::net::connect(&socket, &self.local_address(endpoint)?)?;
        Wire::of_socket(socket)
    }

    pub fn call_front_end(&self, secret: &Secret) -> io::Result<Link> {
        let agent = parent_id();
        if let Ok(wire) = self.connect(Endpoint::FrontEnd) {
            return call(wire, secret, PATIENCE);
        }
        writeln!(io::stderr(), "{CALL_FROM_AFAR}")?;
        let deadline = Instant::now() + PATIENCE;
        let mut failures = Vec::new();
        // Once the launcher has ended the agent that started us, there is no job to join.
        while Instant::now() < deadline && !self.addresses.is_empty() && parent_id() == agent {
            failures.clear();
            for address in &self.addresses {
                let link = TcpStream::connect_timeout(address, PATIENCE_PER_ADDRESS)
                    .and_then(Wire::of_socket)
                    .and_then(|wire| call(wire, secret, 5 * PATIENCE_PER_ADDRESS));
                match link {
                    Err(error) if error.kind() != io::ErrorKind::Unsupported => {
                        failures.push(format!(" at {address} ({})", wb_sys::describe(&error)))
                    }
                    settled => return settled,
                }
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Err(io::Error::other(format!(
            "cannot reach the front end{}; \"set parallel address\" names the address to use",
            failures.join(",")
        )))
    }
}

/// Fails with [`io::ErrorKind::Unsupported`] if the other end is of another version.
pub fn call(wire: Wire, secret: &Secret, patience: Duration) -> io::Result<Link> {
    let link = Link::secure(wire, Side::Caller, secret, &Identity::own(), patience)?;
    if link.peer.version == VERSION {
        return Ok(link);
    }
    let Identity { version, host } = &link.peer;
    let message = format!("this is {VERSION}, but {host} has {version}");
    Err(io::Error::new(io::ErrorKind::Unsupported, message))
}

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.job)?;
        self.addresses.iter().try_for_each(|address| write!(f, ",{address}"))
    }
}

impl FromStr for Route {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut words = text.split(',');
        let job = u64::from_str_radix(words.next().ok_or(())?, 16).map_err(drop)?;
        let addresses = words.map(str::parse).collect::<Result<_, _>>().map_err(drop)?;
        Ok(Self { job, addresses })
    }
}
