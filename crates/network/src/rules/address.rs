//! Telling the internet's addresses from those of this machine and its own networks.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Whether `address` is somewhere on the internet.
pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    match address.octets() {
        // Linux takes 0.0.0.0 for loopback. From 224 on they are multicast or reserved.
        [0 | 224.., ..] => false,
        // Shared address space, which VPNs and some clouds' metadata services use.
        [100, 64..128, ..] => false,
        // Set aside for protocols, and used by one cloud's metadata service.
        [192, 0, 0, _] => false,
        _ => !(address.is_loopback() || address.is_link_local() || address.is_private()),
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carried = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // NAT64 and 6to4 lead on to the IPv4 address that they carry.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => is_public_v4(carried(high, low)),
        // So does Teredo, which nothing needs any more.
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_internet_is_public() {
        let ours = "127.0.0.1 127.255.0.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 \
            169.254.169.254 100.64.0.1 100.127.255.255 192.0.0.192 224.0.0.1 255.255.255.255 \
            :: ::1 fe80::1 fc00::1 fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 \
            64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001:0:1::1";
        let public = "1.1.1.1 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 192.0.1.1 223.255.255.255 \
            2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101::";
        for (addresses, expected) in [(ours, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
