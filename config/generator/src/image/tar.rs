//! Writes ustar archives that depend on nothing but their content: root owns all, and times are zero.

const BLOCK: usize = 512;

pub const DATA: u32 = 0o644;
pub const EXECUTABLE: u32 = 0o755;

/// Each entry is a path of under 100 bytes, a mode and the content. A directory's path ends with `/`.
pub fn archive(entries: &[(&str, u32, &[u8])]) -> Vec<u8> {
    let mut archive = Vec::new();
    for &(path, mode, content) in entries {
        archive.extend(header(path, mode, content.len()));
        archive.extend(content);
        archive.resize(archive.len().next_multiple_of(BLOCK), 0);
    }
    archive.extend([0; 2 * BLOCK]);
    archive
}

fn header(path: &str, mode: u32, size: usize) -> Vec<u8> {
    let (owner, time) = (0, 0);
    let type_ = if path.ends_with('/') { '5' } else { '0' };
    let with_checksum = |checksum: &str| {
        let (link, magic) = ("", "ustar\x0000");
        let fields = [
            format!("{path:\0<100}{mode:07o}\0"),
            format!("{owner:07o}\0{owner:07o}\0"),
            format!("{size:011o}\0{time:011o}\0"),
            format!("{checksum:8}{type_}{link:\0<100}{magic}"),
        ];
        let mut header = fields.concat().into_bytes();
        header.resize(BLOCK, 0);
        header
    };
    let checksum: u32 = with_checksum("").into_iter().map(u32::from).sum();
    with_checksum(&format!("{checksum:06o}\0"))
}
