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
      - name (s): by default the workspace's last part, or without a workspace, a generated one
      - label (as): KEY=VALUE, split at the first '='
      - template (s): by default what a trusted .sandbox.conf extends, or else "base"
      - directory (ay): the caller's folder, where relative paths start
      - workspace (ay): by default, directory
      - no-workspace (b): shares no project, and gives it its own /workspace and /home/user. It needs no directory, and
        refuses workspace, review, read-only-workspace and hide.
      - read-only (aay), read-write (aay): further shared paths
      - review (b), read-only-workspace (b), hide (aay), no-checkpoints (b): as on the command line
      - reason (s): "start", "run" or "agent", as the checkpoint that is taken will be listed
      - image (s): one of the caller's, for a root of its own
      - isolation (s): "namespaces", "gvisor" or "vm"; by default what the template, .sandbox.conf or the policy asks for
      - containers (b): lets a VM run containers
      - env (aay): NAME=VALUE, for every command
      - nested (b), device (aay), gpu (b), allow-32-bit (b): as on the command line, with the action org.sandboxd.weaken
      - volume (aay): VOLUME:PATH, VOLUME:PATH:ro or VOLUME:PATH:owners
      - the timers, limits, network, rules, secret, ssh-key, publish and host-port of Sandbox1.Set
      - caller-env (aay): the caller's environment, which locates its templates, tools and registries; only
        https_proxy, no_proxy and, with ssh-key, SSH_AUTH_SOCK are stored
      - allow-unsafe-paths (b): permits sharing a whole home and the like, with the action org.sandboxd.weaken
      - resume (b): starts the sandbox of that name, or of that workspace, if there is one and the options agree
        with it
      - ephemeral (b): the sandbox is removed when it stops, or when its lease is closed
      - bare (b): takes only the restrictions from defaults.conf and .sandbox.conf, and copies no dotfiles
      - network-template (s): takes the network mode, rules, ports, secrets and ssh keys from that template instead; the
        denials of both apply, and so does a Network=none
      - keys (as): as for Find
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
      - keys (as): gives only these, up to 64. That is much faster if all are among name, id, path, owner-uid, state,
        operation, ephemeral, template, workspace, labels, created and started. Only with this can you ask for
        search-path (ay), the PATH of a sandbox without an image.
    -->
    <method name="Find">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="sandbox" type="o" direction="out"/>
      <arg name="description" type="a{sv}" direction="out"/>
    </method>
    <!--
      Finds a sandbox as Find does, and runs a command in it as Sandbox1.Exec does. It takes the options of Sandbox1.Exec,
      but ignores persist in an ephemeral sandbox.
      - name (s): by default, the sandbox whose workspace is nearest around directory
      - keys (as): as for Find
      - unless-archived (b): leaves an archived sandbox as it is, and gives only its description, so that the client can
        show the progress of Sandbox1.Restore
      The result is that of Sandbox1.Exec, with the description in sandbox (a{sv}).
    -->
    <method name="Exec">
      <arg name="argv" type="aay" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="process" type="a{sv}" direction="out"/>
    </method>
    <!--
      Describes each sandbox, sorted by name.
      - measure (b): as for Sandbox1.Describe
      - all (b): every user's, with the polkit action org.sandboxd.manage-others
      - keys (as): as for Find
      - label (as): KEY or KEY=VALUE; only the sandboxes that have all of them
      - summarize (b): for each reviewed workspace, also give verified (s), last-passed (b) once there is a
        verification, and unless counting them takes over a second, changes (t) and new-commits (t)
    -->
    <method name="List">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="descriptions" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Takes the options of List, and gives its result as a serialised GVariant of the type aa{sv}, in the machine's byte
      order. That is faster for hundreds of whole descriptions, since the bus doesn't check each value.
    -->
    <method name="ListPacked">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="descriptions" type="ay" direction="out"/>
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
      - since (t): Unix time in microseconds
      - events (as): only these
      - programs (b): gives every program that has started in it, unfolded, in place of the entries. It takes neither follow
        nor events, and gives nothing for a removed sandbox.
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
    <!--
      Reads the administrator's policy again, and returns once running sandboxes obey its host lists. Fails if the
      files are broken. Needs the polkit action org.sandboxd.manage-others.
    -->
    <method name="Reload">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Gives the administrator's policy, as Sandbox1.ListPolicy does.
    -->
    <method name="ListPolicy">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="rules" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Reads a project's .sandbox.conf. Gives workspace (ay), path (ay), text (ay, with no NUL added), lines (aay),
      hash (s), trusted (b), trusted-hash (s) and trusted-lines (aay) if some version is trusted, and widens (as), the lines that need trust.
      - workspace, directory, caller-env: as for Create
    -->
    <method name="ReviewProject">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="project" type="a{sv}" direction="out"/>
    </method>
    <!--
      Fails if an absolute path leaves, by a link, a folder that one of your sandboxes can write to, or once could.
    -->
    <method name="CheckLinks">
      <arg name="path" type="ay" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Trusts a project's .sandbox.conf. Needs the polkit action org.sandboxd.create.
      - workspace, directory, caller-env: as for Create
      - hash (s): the one that ReviewProject gave; the call fails if the file has changed since
      - revoke (b): stops trusting it instead
    -->
    <method name="TrustProject">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Has the signal Event sent to this connection until it closes. Call it again when the daemon has restarted.
      - events (as): only these; by default all. A second call replaces the choice.
    -->
    <method name="Subscribe">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Gives the connections that wait for an answer: id (s), sandbox (s), target (s), host (s), port (t), program (s),
      command (s), count (t) and expires (t, Unix seconds). An HTTP request also has method (s) and path (s), and a push
      has refs (as).
    -->
    <method name="ListRequests">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="requests" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Answers one of them.
      - answer (s): "once", "run" (until the sandbox stops), "always" or "reject"
    -->
    <method name="AnswerRequest">
      <arg name="id" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Forgets a home that Sandbox1.SaveHome kept.
    -->
    <method name="RemoveHome">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Stores a secret, or replaces it. Needs the polkit action org.sandboxd.create. Describes it as ListSecrets does.
      - value (ay), or command (ay): the key, or a shell command that prints it
      - hosts (as), env (as): by default what it had, or what its name implies
      - caller-env (aay): the command's environment; also locates the registry of npm and pypi
    -->
    <method name="SetSecret">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="secret" type="a{sv}" direction="out"/>
    </method>
    <!--
      Gives name (s), hosts (as), env (as), source (s), updated (t) and sandboxes (as) for each secret. No method gives a value.
    -->
    <method name="ListSecrets">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="secrets" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Deletes a secret, and takes it from running sandboxes.
    -->
    <method name="RemoveSecret">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Unpacks an image and stores it under that name, in place of any other. Needs org.sandboxd.create. It can take
      minutes, and closing the connection cancels it. Returns what ListImages gives, and notices (as).
      - source (ay): the absolute path of a file or folder, which is opened with the caller's rights
      - dry-run (b): only checks the name, the permission, and that the policy permits any image; returns nothing
    -->
    <method name="ImportImage">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="image" type="a{sv}" direction="out"/>
    </method>
    <!--
      Writes a stored image's files as a tar. Needs org.sandboxd.create.
      - target (ay): the absolute path of a new file, which is made with the caller's rights
    -->
    <method name="ExportImage">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Gives name (s), phase (s), done (t) and total (t) for the caller's import that is under way, if any. Further
      ones wait for it. The numbers are bytes, and total is 0 if it is unknown.
    -->
    <method name="ListImports">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="imports" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Gives name (s), digest (s), digests (as), env (aay), shell (s), apt (as), size (t), files (t) and created (t) for
      each image, and what it has of user, workdir and devcontainer (s). docs/image-store.md explains them.
    -->
    <method name="ListImages">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="images" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Forgets the name. The files stay for as long as another name or a sandbox has them.
    -->
    <method name="RemoveImage">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Gives id (t), time (t), reason (s), size (t) and sandbox (s) for each checkpoint of a sandbox's workspace, oldest
      first: see docs/undo.md. The sandbox may have been removed.
      - directory (ay): with an empty name, means the nearest folder around this one that has checkpoints or a sandbox
    -->
    <method name="ListCheckpoints">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="checkpoints" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Deletes checkpoints, and frees their space.
      - directory (ay): as for ListCheckpoints
      - id (t): that one; or all (b): every one of the folder
    -->
    <method name="RemoveCheckpoints">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Compares the folder with a checkpoint, as Sandbox1.Diff does, but needs no sandbox.
      - directory (ay): as for ListCheckpoints, and where relative paths start
      - paths (aay), since (t), patch (b): as for Sandbox1.Diff
    -->
    <method name="DiffCheckpoint">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Takes the folder back to a checkpoint, or finishes an undo that was interrupted. It asks nothing. The result is
      that of the command line's undo in JSON: see docs/undo.md.
      - directory (ay): as for ListCheckpoints, and where relative paths start
      - paths (aay): only these
      - to (t): the checkpoint; by default the last that differs from the present
      - dry-run (b): only says what would change; pass its checkpoint's id as to, to get what was shown
    -->
    <method name="Undo">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Describes the entries of the caller's trash, oldest first: name, id, kind and holds (s), workspace (ay), and time,
      expires and size (t). See docs/trash.md.
      - id (s): only that entry, whose size may then still be 0. A removed sandbox's entry has that sandbox's ID.
    -->
    <method name="ListTrash">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="entries" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Makes a stopped sandbox of the latest entry with that name, or of the entry with that ID. It needs the permissions
      that creating it would. The description also has notices (as).
      - name (s): the sandbox's new name
    -->
    <method name="RestoreTrash">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="sandbox" type="o" direction="out"/>
      <arg name="description" type="a{sv}" direction="out"/>
    </method>
    <!--
      Deletes the entries with that name, or the entry with that ID, for good. An empty name means all of the caller's.
    -->
    <method name="EmptyTrash">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      An entry of the audit trail, for the owner's connections that called Subscribe. The fields are those of
      docs/audit.md, in lower case with '-', and name, id and message. Anybody can send a signal to your connection,
      so check its sender, or take it only as a reason to ask. Two events are not in the audit trail:
      - state: the sandbox's state (s), ephemeral (b) or operation (s, absent if there is none) has changed; it has
        those three and path (o), and the last state is "removed"
      - lost, with the reason "unread": this connection fell behind and missed count (t) events; it is sent whatever
        Subscribe chose
    -->
    <signal name="Event">
      <arg name="event" type="s"/>
      <arg name="fields" type="a{sv}"/>
    </signal>
  </interface>
</node>
