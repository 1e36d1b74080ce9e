openapi: 3.0.3
info:
  title: Penstock admin API
  version: "1"
  description: Served on `admin.listen`. Without `admin.token`, everything under /api answers 404.
security:
  - token: []

paths:
  /healthz:
    get:
      summary: Whether the process is alive
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /readyz:
    get:
      summary: Whether the instance should get traffic
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /metrics:
    get:
      summary: Metrics in Prometheus's text format
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}

  /api/overview:
    get:
      summary: What the dashboard shows of this instance
      responses:
        "200":
          description: The figures of this instance alone.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Overview"}
        "401": {$ref: "#/components/responses/Unauthorized"}

  /api/usage:
    parameters:
      - {name: limit, in: query, required: true, schema: {type: string}}
      - name: key
        in: query
        description: One value for each part of the limit's `by`, in order. None for `global`.
        schema: {type: array, items: {type: string}}
      - name: as
        in: query
        description: Names a client that was counted by a fallback.
        schema: {type: string, enum: [user, api_key, ip]}
      - name: plan
        in: query
        description: The plan whose numbers apply, where it came from a claim or the client is named by `digest`.
        schema: {type: string}
      - name: digest
        in: query
        description: In place of `key`, the client as the access log's `clients` shows it.
        schema: {type: string}
      - name: consumer
        in: query
        description: With `digest`, the consumer whose numbers apply.
        schema: {type: string}
    get:
      summary: What a client has left, spending nothing
      responses:
        "200":
          description: The counter.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Usage"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      summary: Reset the counter and lift its ban
      responses:
        "204": {description: Done. Every instance follows within a second.}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/consumers/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    get:
      summary: The consumer in force, from Redis or else from the file
      responses:
        "200": {$ref: "#/components/responses/Consumer"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
    put:
      summary: Keep a consumer in Redis, in place of the file's
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Consumer"}
      responses:
        "200": {$ref: "#/components/responses/Consumer"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/NoRedis"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      summary: Remove a consumer from Redis
      responses:
        "204": {description: "Done. The file's consumer, if there is one, applies again."}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/NoRedis"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/plans/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    get:
      summary: The plan's numbers in force
      responses:
        "200": {$ref: "#/components/responses/Plan"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
    put:
      summary: Keep a plan's numbers in Redis, in place of the file's
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Plan"}
      responses:
        "200": {$ref: "#/components/responses/Plan"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/NoRedis"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      summary: Remove a plan's numbers from Redis
      responses:
        "204": {description: Done. The file's numbers apply again.}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/NoRedis"}
        "503": {$ref: "#/components/responses/Unavailable"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  responses:
    Text:
      description: Plain text.
      content:
        text/plain:
          schema: {type: string}
    Consumer:
      description: The consumer, with digests in place of its keys.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Consumer"}
    Plan:
      description: The plan's numbers.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Plan"}
    Invalid:
      description: Nothing was changed. `detail` names the field.
      content: &problem
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Unauthorized: {description: The token is missing or wrong., content: *problem}
    NotFound: {description: Nothing has this name., content: *problem}
    NoRedis: {description: "This instance has no `store`, so it cannot keep the change.", content: *problem}
    TooLarge: {description: "The body, or the entry as it would be stored, is over 1 MiB.", content: *problem}
    Unavailable: {description: "Redis cannot be used, or the instance is draining.", content: *problem}

  schemas:
    Problem:
      type: object
      required: [status, detail]
      properties:
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
    Usage:
      type: object
      additionalProperties: false
      required: [limit, remaining, reset, scope]
      properties:
        limit: {type: integer, nullable: true, description: The most that can be spent at once.}
        remaining: {type: integer, nullable: true, description: What can be spent now.}
        reset: {type: integer, description: Seconds until the limit is whole again.}
        unlimited: {type: boolean, description: Present when `limit` and `remaining` are null.}
        banned: {type: boolean, description: Present during a ban.}
        retry_after: {type: integer, description: "During a ban, the seconds until a request passes."}
        scope: {type: string, enum: [fleet, instance], description: "`fleet` when the counter is in Redis."}
    Limits:
      type: object
      description: By the limit's name, `unlimited` or its numbers as the file writes them.
      additionalProperties:
        oneOf:
          - {type: string, enum: [unlimited]}
          - {type: object, example: {rate: 200/s, burst: 400}}
    Consumer:
      type: object
      additionalProperties: false
      properties:
        plan: {type: string}
        api_keys: {type: array, items: {type: string}, description: "Plain, or `sha256:` and 64 hex digits."}
        users: {type: array, items: {type: string}}
        ips: {type: array, items: {type: string}}
        limits: {$ref: "#/components/schemas/Limits"}
    Plan:
      type: object
      additionalProperties: false
      properties:
        limits: {$ref: "#/components/schemas/Limits"}
    Flow:
      type: object
      required: [admitted, refused]
      properties:
        admitted: {type: number}
        refused: {type: number}
    RefusedClients:
      type: array
      description: The twenty refused most in the last five minutes.
      items:
        type: object
        additionalProperties: false
        required: [limit, digest, refusals, consumer, plan, address, by_address]
        properties:
          limit: {type: string}
          digest: {type: string}
          refusals: {type: integer}
          consumer: {type: string}
          plan: {type: string}
          address: {type: string}
          by_address: {type: boolean, description: It is no named consumer and was counted by its address alone.}
    Overview:
      type: object
      additionalProperties: false
      required: [instance, version, uptime, mode, draining, config, store, upstreams, plans, requests, history,
                 limits, routes, refused_clients, shadow_clients]
      properties:
        instance: {type: string, description: The host's name.}
        version: {type: string}
        uptime: {type: integer, description: Seconds.}
        mode: {type: string, enum: [proxy, decide]}
        draining: {type: boolean}
        config:
          type: object
          required: [fault, needs_restart]
          properties:
            fault: {type: string, description: Why the last reload failed. Empty if it did not.}
            needs_restart: {type: array, items: {type: string}}
        store:
          type: object
          required: [kind, up, fault, on_failure, keys, max_keys]
          properties:
            kind: {type: string, enum: [memory, redis, cluster, sentinel]}
            up: {type: boolean}
            fault: {type: string}
            on_failure: {type: string, enum: [local, allow, deny]}
            keys: {type: integer, description: Counters held in this process.}
            max_keys: {type: integer}
        upstreams:
          type: array
          items:
            type: object
            required: [name, servers, servers_down]
            properties:
              name: {type: string}
              servers: {type: integer}
              servers_down: {type: integer}
        plans: {type: array, items: {type: string}}
        requests:
          type: object
          description: Since the start, and a second over the last ten seconds.
          required: [total, rate]
          properties:
            total: {$ref: "#/components/schemas/Flow"}
            rate: {$ref: "#/components/schemas/Flow"}
        history:
          type: array
          description: Requests a second, for each second of the last five minutes.
          items:
            type: object
            required: [time, admitted, refused, shadow_refused]
            additionalProperties: {type: number}
        limits:
          type: array
          items:
            type: object
            required: [name, by, numbers, plans, shadow, rate]
            properties:
              name: {type: string}
              by: {type: array, items: {type: string}}
              numbers: {type: string, description: "The limit's own, before any plan's."}
              plans:
                type: object
                description: The numbers in force, for the plans that have other ones.
                additionalProperties: {type: string}
              shadow: {type: boolean}
              rate: {$ref: "#/components/schemas/Flow"}
        routes:
          type: array
          description: The hundred busiest.
          items:
            type: object
            required: [name, rate]
            properties:
              name: {type: string}
              rate: {$ref: "#/components/schemas/Flow"}
        refused_clients: {$ref: "#/components/schemas/RefusedClients"}
        shadow_clients: {$ref: "#/components/schemas/RefusedClients"}
