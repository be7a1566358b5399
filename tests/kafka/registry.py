"""A stand-in for Confluent Schema Registry, which confluent-kafka's own client uses too."""

from collections import defaultdict
from urllib.parse import unquote, urlsplit

from web import Site


class Registry(Site):
    def __init__(self):
        self.schemas, self.subjects, self.is_down = [], defaultdict(list), False
        super().__init__(self.serve)

    def version(self, subject, number):
        schema = self.subjects[subject][number - 1]
        return 200, {**schema, "subject": subject, "version": number, "id": self.schemas.index(schema) + 1}

    def serve(self, request):
        if self.is_down:
            return 503, "down"
        if request.headers["Authorization"] != "Basic a2V5OnNlY3JldA==":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        match request.method, *map(unquote, urlsplit(request.path).path.split("/")[1:]):
            case "GET", "schemas", "ids", number if 0 < int(number) <= len(self.schemas):
                return 200, self.schemas[int(number) - 1]
            case "GET", "subjects", subject, "versions", number if self.subjects[subject]:
                return self.version(subject, len(self.subjects[subject]) if number == "latest" else int(number))
            case "POST", "subjects", subject, *registers:
                schema = {name: value for name, value in request.json.items() if value}
                for known in (self.schemas, self.subjects[subject]) if registers else ():
                    known += [schema] * (schema not in known)
                if schema in self.subjects[subject]:
                    return self.version(subject, self.subjects[subject].index(schema) + 1)
        return 404, {"error_code": 40403, "message": "Not found"}
