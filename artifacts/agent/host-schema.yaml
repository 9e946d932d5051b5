# The schema of the host component. The server holds an edit that does not fit it, so a
# mistake reaches no node. It has no defaults, so it changes no node's hash. For a host
# component with another name, copy it and change metadata.name and spec.component.
# docs/host-config.md describes the fields.
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: host-schema
spec:
  component: host
  rollout:
    canarySeconds: 0
  schema:
    type: object
    properties:
      observe: {type: boolean}

      files:
        type: object
        maxProperties: 2000
        x-kubernetes-validations: &paths
        - rule: self.all(p, p.startsWith('/') && !p.matches(r'/\.?\.?(/|$)|\p{Cc}'))
          messageExpression: >-
            self.filter(p, !p.startsWith('/') || p.matches(r'/\.?\.?(/|$)|\p{Cc}'))[0] +
            ' is not an absolute, clean path; start it with /, and write it without . or .., a double / or a final /'
          message: a path is not absolute and clean
        additionalProperties:
          type: object
          properties:
            content: {type: string}
            template: {type: string}
            values: {type: object, x-kubernetes-preserve-unknown-fields: true}
            format: {type: string, enum: [JSON, YAML, TOML, INI, Env]}
            data: {x-kubernetes-preserve-unknown-fields: true}
            symlink: {type: string, minLength: 1}
            absent: {type: boolean}
            # This is int-or-string only so that a number gets the rule's message.
            mode: &mode
              x-kubernetes-int-or-string: true
              x-kubernetes-validations:
              - rule: type(self) == string && self.matches('^0?[0-7]{3,4}$')
                message: write the mode in octal and in quotes, such as "0644"
            owner: &account
              x-kubernetes-int-or-string: true
              pattern: '^\w[\w.@-]*\$?$'
              minimum: 0
              maximum: 4294967294
            group: *account
            validate: &command
              type: array
              items: {type: string}
              x-kubernetes-validations:
              - rule: size(self) == 0 || self[0].startsWith('/') && !self[0].contains(' ')
                message: write the program's absolute path first, and then each argument as an item of its own
            observe: {type: boolean}
            onChange: &onChange
              type: object
              properties:
                restart: &unitNames
                  type: array
                  items: &unitName
                    type: string
                    pattern: '^[\w:\\][\w:.\\-]*(@[\w:.\\@-]+)?\.(service|socket|timer|path|mount|automount|swap|target|slice|scope|device)$'
                reload: *unitNames
                run: *command
                disruption: {type: string, enum: [None, Drain, Reboot]}
          # format and data go together. A rule cannot see data, which has no type.
          anyOf:
          - required: [format, data]
          - not: {anyOf: [{required: [format]}, {required: [data]}]}
          x-kubernetes-validations:
          - rule: >-
              [has(self.content), has(self.template), has(self.format), has(self.symlink), has(self.absent) && self.absent].exists_one(x, x)
            message: >-
              give exactly one of content, template, format with data, symlink and absent;
              remove what a lower priority sets with {$delete: true}
          - rule: has(self.template) || !has(self.values)
            message: values needs a template
          - rule: >-
              !(has(self.symlink) || has(self.absent) && self.absent) ||
              !(has(self.mode) || has(self.owner) || has(self.group) || has(self.validate))
            message: mode, owner, group and validate have no meaning together with symlink or absent; remove them

      directories:
        type: object
        maxProperties: 1000
        x-kubernetes-validations: *paths
        additionalProperties:
          type: object
          properties:
            prune: {type: boolean}
            mode: *mode
            owner: *account
            group: *account
            observe: {type: boolean}
            onChange: *onChange

      sysctls:
        type: object
        maxProperties: 1000
        # A scalar or a map, so it can have no type, and no rule can check its name.
        # Each keyword applies to one kind of value.
        additionalProperties:
          x-kubernetes-preserve-unknown-fields: true
          pattern: &line '^[^\x00-\x08\x0a-\x1f]*$'
          not: {enum: [true, false, []]}
          maxItems: 0
          required: [value]
          properties:
            value: {x-kubernetes-preserve-unknown-fields: true, pattern: *line, not: {enum: [true, false, [], {}]}, maxItems: 0, maxProperties: 0}
            observe: {type: boolean}
            onChange: *onChange
          # The map has no other fields than these three.
          anyOf:
          - maxProperties: 1
          - {maxProperties: 2, required: [observe]}
          - {maxProperties: 2, required: [onChange]}
          - {maxProperties: 3, required: [observe, onChange]}

      modules:
        type: object
        maxProperties: 1000
        x-kubernetes-validations:
        - rule: self.all(n, n.matches(r'^\w[\w-]*$'))
          messageExpression: >-
            self.filter(n, !n.matches(r'^\w[\w-]*$'))[0] + ' is not the name of a module; write it like br_netfilter, without .ko'
        additionalProperties:
          type: object
          properties:
            blocked: {type: boolean}
            options:
              type: object
              additionalProperties: {x-kubernetes-preserve-unknown-fields: true, pattern: '^[^\s"''\\]+$', maxItems: 0, maxProperties: 0}
            observe: {type: boolean}
            onChange: *onChange

      units:
        type: object
        maxProperties: 1000
        x-kubernetes-validations:
        - rule: self.all(n, n.matches(r'^[\w:\\][\w:.\\@-]*\.[a-z]+$'))
          messageExpression: >-
            self.filter(n, !n.matches(r'^[\w:\\][\w:.\\@-]*\.[a-z]+$'))[0] + ' is not the full name of a unit; write it like chrony.service'
        additionalProperties:
          type: object
          properties:
            enabled: {type: boolean}
            running: {type: boolean}
            # By the drop-in's name, then by section, then by setting.
            dropIns:
              type: object
              additionalProperties:
                type: object
                additionalProperties:
                  type: object
                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true, pattern: *line, maxProperties: 0}
            observe: {type: boolean}
            onChange: *onChange

      checks:
        type: object
        maxProperties: 64
        additionalProperties:
          type: object
          properties:
            apiServer: {type: object}
            tcp:
              type: object
              required: [address]
              properties:
                address: {type: string, pattern: ':\d+$'}
            http:
              type: object
              required: [url]
              properties:
                url: {type: string, pattern: '^(?i)https?://.'}
            interfaceUp:
              type: object
              required: [names]
              properties:
                names: {type: array, minItems: 1, items: {type: string, minLength: 1}}
            command: *command
            unitActive: *unitName
            timeout: &duration
              type: string
              x-kubernetes-validations:
              - rule: duration(self) > duration('0s') && duration(self) <= duration('10m')
                message: write a duration above 0 and up to 10m, such as 30s or 500ms
            retries: {type: integer, minimum: 0, maximum: 100}
            retryInterval: *duration
          x-kubernetes-validations:
          - rule: >-
              [has(self.apiServer), has(self.tcp), has(self.http), has(self.interfaceUp),
              has(self.command) && size(self.command) > 0, has(self.unitActive)].exists_one(x, x)
            message: give exactly one of apiServer, tcp, http, interfaceUp, command and unitActive
