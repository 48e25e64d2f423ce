//! Anonymous memory for code and for blocks' state.

use std::io;

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags};

/// Zeroed pages that cost nothing until they are touched.
pub struct Pages {
    start: *mut u8,
    len: usize,
}

// SAFETY: it only owns memory; those who use the pointer order their accesses.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    pub fn new(len: usize) -> io::Result<Pages> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { rustix::mm::mmap_anonymous(std::ptr::null_mut(), len, access, flags) }?;
        Ok(Pages { start: start.cast(), len })
    }

    /// Executable pages that hold `code`.
    pub fn of_code(code: &[u8]) -> io::Result<Pages> {
        let pages = Pages::new(code.len())?;
        // SAFETY: the pages are ours alone, and as long as the code.
        unsafe {
            pages.start.copy_from_nonoverlapping(code.as_ptr(), code.len());
            rustix::mm::mprotect(pages.start.cast(), pages.len, MprotectFlags::READ | MprotectFlags::EXEC)?;
        }
        Ok(pages)
    }

    pub fn at(&self, offset: usize) -> *mut u8 {
        assert!(offset <= self.len);
        self.start.wrapping_add(offset)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `new` mapped just this range. Unmapping all of a mapping cannot fail.
        let _ = unsafe { rustix::mm::munmap(self.start.cast(), self.len) };
    }
}
