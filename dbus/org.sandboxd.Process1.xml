<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
  "http://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<node>
  <!--
    One command, at SANDBOX/process/ID. The sandbox's rules of access apply.
  -->
  <interface name="org.sandboxd.Process1">
    <!--
      Gives id (t), command (s), state (s: "running", "paused", "suspended" or "exited"), started (t), detached (b),
      interactive (b) and path (o). One that has exited also has exit-status (t), reason (s), ended (t), and in
      stdout-cut and stderr-cut (t) the bytes that were not kept. A service has its name in service (s), and a command
      that was given paste (s) has that.
    -->
    <method name="Describe">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="description" type="a{sv}" direction="out"/>
    </method>
    <!--
      Returns descriptors as Sandbox1.Exec does. Without options there is only control, which ends at once.
      - output (b): adds stdout and stderr, from the oldest output that is kept; the command never waits for
        this reader
      - follow (b): goes on until the command has exited, and gives its status
      - input (b): for an interactive command, takes over its terminal and repaints it, and adds stdin; for any
        other it adds nothing
    -->
    <method name="Attach">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="streams" type="a{sv}" direction="out"/>
    </method>
    <!--
      Signals the command's process group; SIGKILL also reaches what left that group.
      - signal (t): by default SIGTERM
    -->
    <method name="Kill">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
  </interface>
</node>
