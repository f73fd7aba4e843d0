import js from "@eslint/js";

/** @type {import("eslint").Linter.Config[]} */
export default [
  { ignores: ["target", ".fuzz"] },
  js.configs.recommended,
  {
    rules: {
      // `tsc` checks names, and knows the browser's.
      "no-undef": "off",
      eqeqeq: "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Text from a request must stay text.",
        })),
      ],
    },
  },
];
