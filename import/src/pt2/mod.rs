pub(crate) fn import(_: bytes::Bytes, _: &crate::Options) -> crate::Result<latite_ir::Graph> {
    Err(crate::Error::unsupported("pt2"))
}
