//! The few interface changes that the testbed needs, made in the calling thread's network namespace.

use std::fs::File;
use std::net::IpAddr;
use std::os::fd::AsRawFd;

use anyhow::{Result, bail};
use netlink_packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_EXCL, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload,
};
use netlink_packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage};
use netlink_packet_route::link::{
    InfoBridgePort, InfoData, InfoKind, InfoPortData, InfoPortKind, InfoVeth, LinkAttribute,
    LinkFlags, LinkInfo, LinkMessage,
};
use netlink_packet_route::route::{
    RouteAttribute, RouteHeader, RouteMessage, RouteProtocol, RouteType,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use netlink_sys::protocols::NETLINK_ROUTE;
use netlink_sys::{Socket, SocketAddr};

const CREATE: u16 = NLM_F_CREATE | NLM_F_EXCL;

pub(super) fn set_up(name: &str) -> Result<()> {
    request(RouteNetlinkMessage::SetLink(up(named(name))), NLM_F_ACK).map(drop)
}

pub(super) fn add_bridge(name: &str, mac: [u8; 6]) -> Result<()> {
    let mut bridge = up(named(name));
    bridge.attributes.push(LinkAttribute::Address(mac.into()));
    bridge
        .attributes
        .push(LinkAttribute::LinkInfo(vec![LinkInfo::Kind(
            InfoKind::Bridge,
        )]));
    request(RouteNetlinkMessage::NewLink(bridge), NLM_F_ACK | CREATE).map(drop)
}

/// The far end of a cable.
pub(super) struct Peer<'a> {
    pub name: &'a str,
    pub mac: [u8; 6],
    pub namespace: &'a File,
}

pub(super) fn add_cable(name: &str, bridge: &str, peer: Peer) -> Result<()> {
    let mut far = named(peer.name);
    far.attributes.push(LinkAttribute::Address(peer.mac.into()));
    far.attributes
        .push(LinkAttribute::NetNsFd(peer.namespace.as_raw_fd()));
    let mut near = up(named(name));
    near.attributes
        .push(LinkAttribute::Controller(index(bridge)?));
    near.attributes.push(LinkAttribute::LinkInfo(vec![
        LinkInfo::Kind(InfoKind::Veth),
        LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(far))),
    ]));
    request(RouteNetlinkMessage::NewLink(near), NLM_F_ACK | CREATE).map(drop)
}

/// Makes it a port of this bridge, and of no other.
pub(super) fn attach(name: &str, bridge: &str) -> Result<()> {
    let mut link = named(name);
    link.attributes
        .push(LinkAttribute::Controller(index(bridge)?));
    request(RouteNetlinkMessage::SetLink(link), NLM_F_ACK).map(drop)
}

/// A bridge passes nothing from one isolated port to another.
pub(super) fn isolate(port: &str) -> Result<()> {
    change_port(port, InfoBridgePort::Isolated(true))
}

/// Drops the MAC addresses that the bridge has learned on this port.
pub(super) fn forget_addresses(port: &str) -> Result<()> {
    change_port(port, InfoBridgePort::Flush)
}

fn change_port(name: &str, change: InfoBridgePort) -> Result<()> {
    let mut link = named(name);
    link.attributes.push(LinkAttribute::LinkInfo(vec![
        LinkInfo::PortKind(InfoPortKind::Bridge),
        LinkInfo::PortData(InfoPortData::BridgePort(vec![change])),
    ]));
    request(RouteNetlinkMessage::NewLink(link), NLM_F_ACK).map(drop)
}

pub(super) fn disable_arp(name: &str) -> Result<()> {
    let mut link = named(name);
    link.header.flags = LinkFlags::Noarp;
    link.header.change_mask = LinkFlags::Noarp;
    request(RouteNetlinkMessage::SetLink(link), NLM_F_ACK).map(drop)
}

pub(super) fn delete(name: &str) -> Result<()> {
    request(RouteNetlinkMessage::DelLink(named(name)), NLM_F_ACK).map(drop)
}

pub(super) fn add_address(name: &str, address: IpAddr, prefix_len: u8) -> Result<()> {
    let mut message = AddressMessage::default();
    message.header.index = index(name)?;
    message.header.prefix_len = prefix_len;
    if address.is_ipv4() {
        message.header.family = AddressFamily::Inet;
    } else {
        message.header.family = AddressFamily::Inet6;
        message.header.flags = AddressHeaderFlags::Nodad;
    }
    message.attributes = vec![
        AddressAttribute::Local(address),
        AddressAttribute::Address(address),
    ];
    request(RouteNetlinkMessage::NewAddress(message), NLM_F_ACK | CREATE).map(drop)
}

pub(super) fn add_route(range: IpAddr, prefix_len: u8, gateway: IpAddr) -> Result<()> {
    let mut message = RouteMessage::default();
    message.header.address_family = match range {
        IpAddr::V4(_) => AddressFamily::Inet,
        IpAddr::V6(_) => AddressFamily::Inet6,
    };
    message.header.destination_prefix_length = prefix_len;
    message.header.table = RouteHeader::RT_TABLE_MAIN;
    message.header.protocol = RouteProtocol::Static;
    message.header.kind = RouteType::Unicast;
    message.attributes = vec![
        RouteAttribute::Destination(range.into()),
        RouteAttribute::Gateway(gateway.into()),
    ];
    request(RouteNetlinkMessage::NewRoute(message), NLM_F_ACK | CREATE).map(drop)
}

fn index(name: &str) -> Result<u32> {
    match request(RouteNetlinkMessage::GetLink(named(name)), 0)? {
        Some(RouteNetlinkMessage::NewLink(link)) => Ok(link.header.index),
        other => bail!("unexpected answer about interface {name}: {other:?}"),
    }
}

fn named(name: &str) -> LinkMessage {
    let mut link = LinkMessage::default();
    link.attributes.push(LinkAttribute::IfName(name.into()));
    link
}

fn up(mut link: LinkMessage) -> LinkMessage {
    link.header.flags = LinkFlags::Up;
    link.header.change_mask = LinkFlags::Up;
    link
}

fn request(message: RouteNetlinkMessage, flags: u16) -> Result<Option<RouteNetlinkMessage>> {
    let mut message = NetlinkMessage::from(message);
    message.header.flags = NLM_F_REQUEST | flags;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    let socket = Socket::new(NETLINK_ROUTE)?;
    socket.send_to(&bytes, &SocketAddr::new(0, 0), 0)?;
    let (answer, _) = socket.recv_from_full()?;
    match NetlinkMessage::<RouteNetlinkMessage>::deserialize(&answer)?.payload {
        NetlinkPayload::Error(error) if error.code.is_some() => Err(error.to_io().into()),
        NetlinkPayload::InnerMessage(inner) => Ok(Some(inner)),
        _ => Ok(None),
    }
}
