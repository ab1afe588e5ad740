<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
  "http://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<node>
  <!--
    One sandbox. Anybody but its owner needs the polkit action org.sandboxd.manage-others. It has no properties,
    since those would be open to every user.
  -->
  <interface name="org.sandboxd.Sandbox1">
    <!--
      The keys of the command line's JSON, with '-' for '_': see docs/commands.md. Paths are bytes, and numbers
      have the type t.
    -->
    <method name="Describe">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="description" type="a{sv}" direction="out"/>
    </method>
    <!--
      Starts the sandbox, unless it is running.
    -->
    <method name="Start">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Sends SIGTERM to every process, and SIGKILL ten seconds later. The home stays.
    -->
    <method name="Stop">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Stops the sandbox and deletes its home.
      - force (b): also if a process is running in it, or its record is damaged
    -->
    <method name="Remove">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Runs a command, and starts the sandbox first if need be. An empty argv means the owner's shell.
      - directory (ay): the folder to run in, if it lies in the workspace; otherwise that is the workspace
      - cwd (ay): the folder to run in, relative to the above
      - env (aay): NAME=VALUE
      - caller-env (aay): only its terminal and locale variables are used
      - umask (t): by default 022
      - timeout (t): in microseconds
      - terminal (as): the streams that are a pty: "stdout", and optionally "stdin" and "stderr"
      - rows (t), columns (t): that pty's size
      The result has id (t), the pipes stdin, stdout and stderr (h), and the socket control (h), which
      docs/dbus.md describes.
    -->
    <method name="Exec">
      <arg name="argv" type="aay" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="process" type="a{sv}" direction="out"/>
    </method>
  </interface>
</node>
