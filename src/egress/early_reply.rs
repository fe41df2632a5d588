//! Keeps a reply that comes while the request is still being sent.
//!
//! A server may refuse a request on its headers, and close. Writing the rest then fails, and hyper would give up with
//! that error before it has read the refusal. So such writes are dropped, and reading finds the reply or the failure.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::rt::{Read, ReadBufCursor, Write};

/// A stream that ignores a failure to write to a peer that has closed it.
pub(super) struct KeepEarlyReply<S>(pub S);

/// `polled`, or `dropped` if it failed because the peer has closed.
fn unless_closed<T>(polled: Poll<io::Result<T>>, dropped: impl FnOnce() -> T) -> Poll<io::Result<T>> {
    match polled {
        Poll::Ready(Err(error)) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
            Poll::Ready(Ok(dropped()))
        }
        other => other,
    }
}

impl<S: Read + Unpin> Read for KeepEarlyReply<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<S: Write + Unpin> Write for KeepEarlyReply<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        unless_closed(Pin::new(&mut self.0).poll_write(context, bytes), || bytes.len())
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = || slices.iter().map(|slice| slice.len()).sum();
        unless_closed(Pin::new(&mut self.0).poll_write_vectored(context, slices), length)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        unless_closed(Pin::new(&mut self.0).poll_flush(context), || ())
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
