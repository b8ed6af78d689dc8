//! One host's part of a timely cluster.
//!
//! Timely would connect by itself, but would let anyone in and wait for ever. So we make the
//! connections, and hand them over.

use std::net::{Shutdown, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use snowmelt_types::Result;
use socket2::{SockRef, TcpKeepalive};
use timely::communication::Hooks;
use timely::communication::allocator::zero_copy::initialize::{
    CommsGuard, initialize_networking_from_sockets,
};
use timely::communication::allocator::{AllocatorBuilder, ProcessBuilder};

use super::handshake::{self, Role, Secret};
use super::unavailable;
use super::wire::{Formation, SILENCE};
use crate::threads::Threads;

/// Less than the coordinator waits, so that it hears the reason.
const TIME_TO_FORM: Duration = Duration::from_secs(8);
const TIME_TO_PART: Duration = Duration::from_secs(1);

/// Another host that has called this one.
pub struct Peer {
    pub session: u64,
    pub process: usize,
    pub stream: TcpStream,
}

/// Dropping it stops the workers, and closes their connections.
pub struct Mesh {
    pub threads: Arc<Threads>,
    _network: Network,
}

struct Network {
    guard: Option<CommsGuard>,
    streams: Vec<TcpStream>,
}

impl Mesh {
    /// Calls the hosts before this one, and waits for the calls of those after it.
    pub fn join(
        formation: &Formation,
        secret: &Secret,
        calls: &mpsc::Receiver<Peer>,
    ) -> Result<Self> {
        let &Formation { session, ref addresses, process, threads, .. } = formation;
        let deadline = Instant::now() + TIME_TO_FORM;
        let mut streams = Vec::from_iter(addresses.iter().map(|_| None));
        for (stream, address) in streams.iter_mut().zip(addresses).take(process) {
            *stream = Some(handshake::call(address, secret, Role::Peer { session, process })?.0);
        }
        while let Some(missing) = (process + 1..streams.len()).find(|at| streams[*at].is_none()) {
            let peer = calls.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let peer = peer.map_err(|_| {
                unavailable(format!("The worker at {} did not connect to it.", addresses[missing]))
            })?;
            if peer.session == session {
                streams[peer.process] = Some(peer.stream);
            }
        }

        let cannot = |cause| unavailable(format!("Cannot start timely's network: {cause}."));
        let copies = streams.iter().flatten().map(prepare).collect::<io::Result<_>>();
        let mut network = Network { guard: None, streams: copies.map_err(cannot)? };
        let hooks = Hooks::default();
        let local = ProcessBuilder::new_typed_vector(threads, hooks.refill.clone(), None);
        let started = initialize_networking_from_sockets(local, streams, process, threads, hooks);
        let (allocators, guard) = started.map_err(cannot)?;
        network.guard = Some(guard);
        let threads = Threads::start(allocators.into_iter().map(AllocatorBuilder::Tcp).collect())?;
        Ok(Self { threads, _network: network })
    }
}

/// Timely sends no heartbeats, so the system watches the connection. Gives a handle to close it by.
fn prepare(stream: &TcpStream) -> io::Result<TcpStream> {
    stream.set_read_timeout(None)?;
    let socket = SockRef::from(stream);
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(SILENCE / 3).with_interval(SILENCE / 3),
    )?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(SILENCE))?;
    stream.try_clone()
}

impl Drop for Mesh {
    fn drop(&mut self) {
        self.threads.stop();
    }
}

impl Drop for Network {
    /// Timely's threads end quietly if every peer says goodbye. If not, they end by a panic once their
    /// connections are closed, and their guard panics too.
    fn drop(&mut self) {
        let (guard, (parted, wait)) = (self.guard.take(), mpsc::channel::<()>());
        drop(thread::Builder::new().name("timely:part".into()).spawn(move || {
            drop(catch_unwind(AssertUnwindSafe(|| drop(guard))));
            drop(parted);
        }));
        wait.recv_timeout(TIME_TO_PART).ok();
        self.streams.iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}
