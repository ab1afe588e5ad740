<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
  "http://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<node>
  <!--
    The object /org/sandboxd/Sandboxd1 of org.sandboxd.Sandboxd1. Its methods see only the caller's own
    sandboxes. Every method ends in a dictionary of options, and refuses a key that it doesn't know.
  -->
  <interface name="org.sandboxd.Manager1">
    <!--
      Creates a sandbox and starts it. Needs the polkit action org.sandboxd.create.
      - name (s): by default the workspace's last part
      - template (s): by default "base"
      - directory (ay): the caller's folder, where relative paths start
      - workspace (ay): by default, directory
      - allow (as): rules
      - read-only (aay), read-write (aay): further shared paths
      - env (aay): NAME=VALUE, for every command
      - volume (aay): VOLUME:PATH, or VOLUME:PATH:ro
      - the options of Sandbox1.Set
      - caller-env (aay): the caller's environment, which locates its templates, tools and registries; it is not
        stored
      - allow-unsafe-paths (b): permits sharing a whole home and the like, with the action org.sandboxd.weaken
      - resume (b): starts the sandbox of that name, or of that workspace, if there is one and the options agree
        with it
      - ephemeral (b): the sandbox is removed when it stops, or when its lease is closed
      The result is what Sandbox1.Describe gives, and:
      - is-new (b)
      - notices (as): lines to show to the user
      - lease (h): for an ephemeral sandbox
    -->
    <method name="Create">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="sandbox" type="o" direction="out"/>
      <arg name="description" type="a{sv}" direction="out"/>
    </method>
    <!--
      Finds a sandbox by name.
      - directory (ay): with an empty name, finds the sandbox whose workspace is nearest around this folder
    -->
    <method name="Find">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="sandbox" type="o" direction="out"/>
      <arg name="description" type="a{sv}" direction="out"/>
    </method>
    <!--
      Describes each sandbox, sorted by name.
      - measure (b): as for Sandbox1.Describe
    -->
    <method name="List">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="descriptions" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Gives name (s), description (s), path (ay) and allow (as) for each template, and error (s) for a broken
      one.
      - caller-env (aay): as for Create
    -->
    <method name="ListTemplates">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="templates" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Returns a pipe with a sandbox's audit entries, one JSON object a line. The sandbox may have been removed.
      - directory (ay): as for Find
      - follow (b): keeps the pipe open for new entries
    -->
    <method name="ReadLog">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="entries" type="h" direction="out"/>
    </method>
    <!--
      Checks the machine. Each finding has name (s), status (s: "ok", "warning" or "failed"), detail (s), and advice (s)
      unless it is ok.
    -->
    <method name="Diagnose">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="findings" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Makes an empty volume. Needs the polkit action org.sandboxd.create.
    -->
    <method name="CreateVolume">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Deletes a volume with its contents, unless a sandbox uses it.
    -->
    <method name="RemoveVolume">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Gives name (s) and sandboxes (as) for each volume.
    -->
    <method name="ListVolumes">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="volumes" type="aa{sv}" direction="out"/>
    </method>
  </interface>
</node>
