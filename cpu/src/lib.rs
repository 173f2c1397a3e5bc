//! Plain CPU kernels for latite graphs.
