//! An emulator's process and two pipes to it. Nothing here waits for ever or outlives its owner.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use serde::Deserialize;

use crate::fault::Cause;
use crate::spec::Spec;

const KEPT_MESSAGES: usize = 4096;
const BUFFER: usize = 1 << 20;

#[derive(Clone, Debug, Deserialize)]
pub struct Program {
    pub path: PathBuf,
    pub environment: BTreeMap<String, String>,
    /// How many seconds it may stay silent.
    pub patience: f64,
}

impl Program {
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.envs(&self.environment);
        command
    }
}

pub struct Process {
    name: &'static str,
    /// Says when the run has been cancelled.
    pub spec: Arc<Spec>,
    pub patience: Duration,
    child: Child,
    is_reaped: bool,
    orders: PipeWriter,
    reports: PipeReader,
    buffer: Box<[u8]>,
    unread: std::ops::Range<usize>,
    /// The end of what it printed.
    messages: Arc<Mutex<Vec<u8>>>,
    /// Closes when it has printed all.
    printing: mpsc::Receiver<io::Result<Child>>,
    /// Dropping this lets the process's parent thread end.
    _alive: mpsc::Sender<()>,
}

/// Runs between fork and exec: moves the pipes into place, and ties the child's life to ours.
fn prepare(pipes: [RawFd; 2], places: [RawFd; 2], parent: libc::pid_t) -> io::Result<()> {
    // SAFETY: these calls are plain system calls, which neither lock nor allocate.
    unsafe {
        // Out of the way first, since one pipe may lie at the other's place.
        let moved = pipes.map(|pipe| libc::fcntl(pipe, libc::F_DUPFD_CLOEXEC, 10));
        if (0..2).any(|i| libc::dup2(moved[i], places[i]) < 0) {
            return Err(io::Error::last_os_error());
        }
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        // A crash is reported in words, and must not leave a core file.
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        if libc::getppid() != parent {
            libc::_exit(1);
        }
    }
    Ok(())
}

fn keep_tail(mut printed: PipeReader, messages: &Mutex<Vec<u8>>) {
    let mut chunk = [0; KEPT_MESSAGES];
    while let Ok(count @ 1..) = printed.read(&mut chunk) {
        let mut kept = messages.lock().expect("nothing panics under the lock");
        kept.extend(&chunk[..count]);
        let excess = kept.len().saturating_sub(KEPT_MESSAGES);
        kept.drain(..excess);
    }
}

impl Process {
    /// `places` are the descriptors on which it reads orders and writes reports.
    pub fn start(
        name: &'static str,
        program: &Program,
        command: Command,
        places: [RawFd; 2],
        spec: Arc<Spec>,
    ) -> Result<Self, Cause> {
        let patience = Duration::from_secs_f64(program.patience);
        Self::spawn(name, command, places, spec, patience).map_err(|error| {
            Cause::Emulator(format!("cannot start {name} as {}: {error}", program.path.display()))
        })
    }

    fn spawn(
        name: &'static str,
        mut command: Command,
        places: [RawFd; 2],
        spec: Arc<Spec>,
        patience: Duration,
    ) -> io::Result<Self> {
        let ((its_orders, orders), (reports, its_reports)) = (io::pipe()?, io::pipe()?);
        let ((printed, its_output), (its_input, mut keyboard)) = (io::pipe()?, io::pipe()?);
        // After an error in a script Renode waits at its prompt, and spins if its input is closed.
        keyboard.write_all(b"quit\n")?;
        command.stdin(its_input).stdout(its_output.try_clone()?).stderr(its_output);
        // In a group of its own it does not see Ctrl-C, and can be ended with its children.
        command.process_group(0);
        let parent = std::process::id() as libc::pid_t;
        // SAFETY: the descriptors are open, and `prepare` is fit to run after a fork.
        unsafe {
            libc::fcntl(orders.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK);
            #[cfg(target_os = "linux")]
            libc::fcntl(reports.as_raw_fd(), libc::F_SETPIPE_SZ, BUFFER as libc::c_int);
            command.pre_exec(move || {
                prepare([its_orders.as_raw_fd(), its_reports.as_raw_fd()], places, parent)
            });
        }
        let messages = Arc::new(Mutex::default());
        let ((spawned, printing), (alive, dropped)) = (mpsc::channel(), mpsc::channel());
        let kept = messages.clone();
        // Linux kills the child when the thread that started it ends, and workers end early.
        std::thread::Builder::new().spawn(move || {
            let _ = spawned.send(command.spawn());
            drop(command);
            keep_tail(printed, &kept);
            drop(keyboard);
            drop(spawned);
            let _ = dropped.recv();
        })?;
        let child = printing.recv().map_err(io::Error::other)??;
        Ok(Self {
            name,
            spec,
            patience,
            child,
            is_reaped: false,
            orders,
            reports,
            buffer: vec![0; BUFFER].into(),
            unread: 0..0,
            messages,
            printing,
            _alive: alive,
        })
    }

    pub fn send(&mut self, mut bytes: &[u8]) -> Result<(), Cause> {
        while !bytes.is_empty() {
            match self.orders.write(bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.wait(self.orders.as_raw_fd(), libc::POLLOUT)?;
                }
                Err(_) => return Err(self.ended()),
            }
        }
        Ok(())
    }

    /// What it has sent and `take` has not yet had.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// Waits until `unread` has grown, and says by how much.
    pub fn receive(&mut self) -> Result<usize, Cause> {
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        if self.unread.end == BUFFER {
            return Err(self.garbled());
        }
        self.wait(self.reports.as_raw_fd(), libc::POLLIN)?;
        let Ok(count @ 1..) = self.reports.read(&mut self.buffer[self.unread.end..]) else {
            return Err(self.ended());
        };
        self.unread.end += count;
        Ok(count)
    }

    pub fn take(&mut self, count: usize) -> Result<&[u8], Cause> {
        while self.unread.len() < count {
            self.receive()?;
        }
        self.unread.start += count;
        Ok(&self.buffer[self.unread.start - count..self.unread.start])
    }

    fn wait(&mut self, fd: RawFd, events: libc::c_short) -> Result<(), Cause> {
        // Counted in polls, not by the clock, so that a suspended run does not look hung.
        const SLICE: Duration = Duration::from_millis(50);
        for _ in 0..=self.patience.div_duration_f64(SLICE) as u64 {
            self.spec.check_progress(0)?;
            let mut wanted = libc::pollfd { fd, events, revents: 0 };
            // SAFETY: it is given one entry, as it is told.
            if unsafe { libc::poll(&mut wanted, 1, SLICE.as_millis() as libc::c_int) } > 0 {
                return Ok(());
            }
        }
        let seconds = self.patience.as_secs_f64();
        Err(self.failure(&format!(
            "did not answer for {seconds} s and was ended; on a slow machine, raise \
             LEAKLAB_ENGINE_TIMEOUT"
        )))
    }

    /// It closed a pipe. Even with status 0 that is a failure, as we never ask it to leave.
    fn ended(&mut self) -> Cause {
        let _ = self.printing.recv_timeout(Duration::from_secs(2));
        let status = self.end().map_or_else(|error| error.to_string(), |status| status.to_string());
        Cause::EngineBroke(self.last_words(&format!("ended unexpectedly ({status})")))
    }

    pub fn garbled(&self) -> Cause {
        Cause::EngineBroke(self.last_words("gave an answer that the lab does not understand"))
    }

    fn failure(&self, what: &str) -> Cause {
        Cause::Emulator(self.last_words(what))
    }

    fn last_words(&self, what: &str) -> String {
        let kept = self.messages.lock().expect("nothing panics under the lock");
        let text = String::from_utf8_lossy(&kept);
        let is_news = |line: &&str| !line.is_empty() && !line.starts_with("at ");
        let lines: Vec<_> = text.lines().map(str::trim).filter(is_news).collect();
        let mut message = format!("{} {what}", self.name);
        if !lines.is_empty() {
            message += ". It last said:\n  ";
            message += &lines[lines.len().saturating_sub(8)..].join("\n  ");
        }
        message
    }

    fn end(&mut self) -> io::Result<std::process::ExitStatus> {
        if !std::mem::replace(&mut self.is_reaped, true) {
            // SAFETY: the child has not been waited for, so its group's number is still ours.
            unsafe { libc::killpg(self.child.id() as libc::pid_t, libc::SIGKILL) };
        }
        self.child.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
