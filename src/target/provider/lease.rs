//! A share in the provider's processes and in the allowance of objects. When the last share ends,
//! all that is left is destroyed.

use std::sync::atomic::Ordering;
use std::sync::mpsc::RecvTimeoutError::Timeout;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use itertools::Itertools;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::RealProvider;
use super::journal::{self, Header, Journal};
use super::plugins::acquire;
use super::provider_process::{POLL_INTERVAL, ProviderProcess};
use super::timing::Write;
use crate::error::{Error, Result};
use crate::process::{CleanupDuty, despite_interrupts};
use crate::{files, locked};

/// The time between two notices of what the end of a run is waiting for.
const NOTICE_INTERVAL: Duration = Duration::from_secs(5);

/// How long the writes that are under way at the end get, before the provider is asked to stop.
const FINISH_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Lease {
    pub process: Arc<ProviderProcess>,
    /// One permit for each object that may exist.
    room: Arc<Semaphore>,
    sweepers: Mutex<Vec<JoinHandle<()>>>,
    /// The room of the objects that could not be destroyed.
    lost_room: Arc<Mutex<Vec<OwnedSemaphorePermit>>>,
    _duty: Option<CleanupDuty>,
}

impl Lease {
    /// The lease that the provider's other users have, or else a new one.
    pub(super) fn of(provider: &Arc<RealProvider>) -> Result<Arc<Self>> {
        let mut current = locked(&provider.lease);
        if let Some(lease) = current.upgrade() {
            return Ok(lease);
        }
        let folder = files::scratch()?;
        let header = Header {
            format: journal::FORMAT,
            provider: provider.current.portable_spec(),
            earlier: provider.earlier.as_ref().map(|earlier| earlier.portable_spec()),
            world: provider.world.clone(),
            folder: folder.path().to_owned(),
        };
        let journal = provider.is_live.then(|| Journal::begin(header)).transpose()?;
        let lease = Arc::new(Self::over(ProviderProcess::new(provider, folder), journal));
        *current = Arc::downgrade(&lease);
        Ok(lease)
    }

    /// Takes responsibility for the journal's objects.
    pub(super) fn over(process: ProviderProcess, journal: Option<Journal>) -> Self {
        Self {
            _duty: journal.as_ref().map(|_| CleanupDuty::begin()),
            room: Arc::new(Semaphore::new(process.provider.max_objects())),
            process: Arc::new(ProviderProcess { journal: journal.map(Mutex::new), ..process }),
            sweepers: Mutex::default(),
            lost_room: Arc::default(),
        }
    }

    /// Waits until so many more objects may exist.
    pub(super) fn reserve(&self, objects: usize) -> Result<OwnedSemaphorePermit> {
        let most = self.process.provider.max_objects();
        let objects = objects.min(most);
        acquire(&self.room, objects, &|| {
            let lost: usize = locked(&self.lost_room).iter().map(|one| one.num_permits()).sum();
            match 2 * lost >= most || lost + objects > most {
                true => Err(Error::Unavailable("too many objects cannot be destroyed".into())),
                false => self.process.check_open(),
            }
        })
    }

    /// Destroys the objects of `owners` in the background, and frees their room as they go.
    pub(super) fn release(
        &self,
        owners: impl IntoIterator<Item = String>,
        mut room: OwnedSemaphorePermit,
    ) {
        let sweepers = &mut *locked(&self.sweepers);
        sweepers.retain(|sweeper| !sweeper.is_finished());
        for owner in owners {
            let (process, lost_room) = (Arc::clone(&self.process), Arc::clone(&self.lost_room));
            let count = process.entries(|entry| entry.owner == owner).len();
            let own_room = room.split(count.min(room.num_permits()));
            sweepers.push(std::thread::spawn(move || {
                let is_writing =
                    || locked(&process.timing).under_way.values().any(|one| one.owner == owner);
                while is_writing() {
                    std::thread::sleep(POLL_INTERVAL);
                }
                let stuck = despite_interrupts(|| process.sweep(&owner)).map_or(0, |all| all.len());
                let kept = own_room.and_then(|mut room| room.split(stuck.min(room.num_permits())));
                locked(&lost_room).extend(kept.filter(|_| stuck > 0));
            }));
        }
    }

    /// Lets each write under way finish, and has the provider cut short those that are stuck.
    fn finish_writes(&self) {
        let (process, started) = (&self.process, Instant::now());
        loop {
            let writes = locked(&process.timing).under_way.values().cloned().collect_vec();
            // Nothing is gained by a write any more, so it gets half the usual patience.
            let is_stuck = |one: &Write| {
                started.elapsed() > FINISH_LIMIT
                    || started.elapsed() > NOTICE_INTERVAL
                        && process.is_stuck(&one.kind, one.operation, 2 * one.started.elapsed())
            };
            if writes.is_empty() {
                return;
            } else if writes.iter().all(is_stuck) && process.stopped.set(Instant::now()).is_ok() {
                process.plugins.stop();
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Says nothing if that is what was said `last`.
    fn say_what_is_awaited(&self, last: &mut String) {
        let process = &self.process;
        let writes = locked(&process.timing).under_way.values().cloned().collect_vec();
        let left = process.entries(|entry| writes.iter().all(|one| one.owner != entry.owner));
        let writes = writes.iter().map(|one| format!("{} {}", one.operation, one.kind));
        let all = writes.chain(left.values().map(|entry| format!("delete {}", entry.kind)));
        let counted = all.sorted().dedup_with_count().map(|(count, what)| match count {
            1 => what,
            _ => format!("{what} ({count})"),
        });
        let text = counted.collect_vec().join(", ");
        if let Some(notice) = process.provider.notice.filter(|_| !text.is_empty() && text != *last)
        {
            notice(&format!("Waiting for the provider to {text}"));
        }
        *last = text;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let process = &self.process;
        process.is_closed.store(true, Ordering::SeqCst);
        let (done, is_done) = std::sync::mpsc::channel::<()>();
        let lease = &*self;
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut last = String::new();
                while is_done.recv_timeout(NOTICE_INTERVAL) == Err(Timeout) {
                    lease.say_what_is_awaited(&mut last);
                }
            });
            lease.finish_writes();
            let sweepers = std::mem::take(&mut *locked(&lease.sweepers));
            sweepers.into_iter().for_each(|sweeper| drop(sweeper.join()));
            process.sweep_at_last();
            drop(done);
        });
        // The thread of a write may still hold the processes, which must not outlive the run.
        while Arc::strong_count(process) > 1 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
