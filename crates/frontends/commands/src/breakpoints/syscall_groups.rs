//! The kinds of system calls that `catch syscall group:NAME` stands for.

const GROUPS: [(&str, &str); 7] = [
    (
        "process",
        "clone fork vfork execve exit wait4 kill rt_sigqueueinfo arch_prctl tkill exit_group \
         tgkill waitid unshare rt_tgsigqueueinfo execveat pidfd_send_signal clone3",
    ),
    (
        "signal",
        "rt_sigaction rt_sigprocmask rt_sigreturn pause kill rt_sigpending rt_sigtimedwait \
         rt_sigqueueinfo rt_sigsuspend sigaltstack tkill tgkill signalfd signalfd4 \
         rt_tgsigqueueinfo pidfd_send_signal",
    ),
    (
        "memory",
        "mmap mprotect munmap brk mremap msync mincore madvise shmat shmdt mlock munlock mlockall \
         munlockall remap_file_pages mbind set_mempolicy get_mempolicy migrate_pages move_pages \
         mlock2 pkey_mprotect",
    ),
    ("ipc", "shmget shmat shmctl semget semop semctl shmdt msgget msgsnd msgrcv msgctl semtimedop"),
    (
        "network",
        "sendfile socket connect accept sendto recvfrom sendmsg recvmsg shutdown bind listen \
         getsockname getpeername socketpair setsockopt getsockopt accept4 recvmmsg sendmmsg",
    ),
    (
        "file",
        "open stat lstat access execve truncate getcwd chdir rename mkdir rmdir creat link unlink \
         symlink readlink chmod chown lchown utime mknod statfs pivot_root chroot acct mount \
         umount2 swapon swapoff setxattr lsetxattr getxattr lgetxattr listxattr llistxattr \
         removexattr lremovexattr utimes openat mkdirat mknodat fchownat futimesat newfstatat \
         unlinkat renameat linkat symlinkat readlinkat fchmodat faccessat utimensat renameat2 \
         execveat statx openat2 faccessat2",
    ),
    (
        "descriptor",
        "read write open close fstat poll lseek mmap ioctl pread64 pwrite64 readv writev pipe \
         select dup dup2 sendfile fcntl flock fsync fdatasync ftruncate getdents fchdir creat \
         fchmod fchown fstatfs epoll_create getdents64 epoll_wait epoll_ctl openat newfstatat \
         pselect6 ppoll splice tee epoll_pwait signalfd timerfd_create eventfd fallocate \
         signalfd4 eventfd2 epoll_create1 dup3 pipe2 preadv pwritev memfd_create copy_file_range \
         statx close_range",
    ),
];

/// The names of a group's system calls.
pub fn members(group: &str) -> Option<impl Iterator<Item = &'static str>> {
    GROUPS.iter().find(|(name, _)| *name == group).map(|(_, members)| members.split_whitespace())
}

/// Every word that `catch syscall` takes.
pub fn words() -> Vec<String> {
    let names = (0..512)
        .map(wb_engine::breakpoint::syscall_name)
        .filter(|name| name.parse::<u64>().is_err());
    names
        .chain(GROUPS.iter().flat_map(|(name, _)| [format!("g:{name}"), format!("group:{name}")]))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_member_is_a_system_call() {
        for name in super::GROUPS.iter().flat_map(|(_, members)| members.split_whitespace()) {
            assert!(wb_engine::breakpoint::syscall_number(name).is_some(), "{name}");
        }
    }
}
