# A witan group. It is public. Do not edit it.
version: 1
id: "790f94de139de3c932c0542bbb949a2ae2acc352"
threshold: 2
combiner: "a"
members:
  - name: "a"
    nonce: "RU6XgnvXRskbOM4d6FEEaNfj67n2PviGdJtAHx6eAW8"
    signing_key: "bIxg0UOIpm0HSzFFyatK8Qpf3Ox_qyGWreaVao0oQq0"
    network_key: "ndE2eZYfWN_yzbt_mWXlKBIjjxhovZwc5sKj6FlahVk"
    seal_key: |
      MOcJuuR-tnk-2TsDd6kVfdtl4lQpO2N-8PA75fe9PrG7ShE5GAemawYFWQsynnp04SUH
      1OFvRBeVCGC0fnYdhRQBwptVAOvH9fJAxTulwYUYP7kEUqho3uMrOzKxXHxjEew-lUm7
      -Jo3DHtAzWqilQZKLlKtvpR2niR3-isH3akFegmNRiyCIOy8XSew4NUH3KBCTteu-xGg
      TAVAXpI3P5whoMp_KNtymTA3LpkLOaVsBOUktKkpTfSNG_VZUTI47Mm-WOXJtkipFaEm
      l_sStaBrAN1XZ0g98JcJGSu0rQs3gUE-7MU67Bu0fNcCLPU5egaPPmOzaxheWwAX5KaC
      MOw5RPsU_NKi9qTKR2qWBrS682uuZ_nOJrsncKVRf3qEqVhb9-mqbuctl5sYpnfMrdt_
      SacF-sV-QIkXnjwUbsy2ndm1AgZHuHvJniZ98aOM9NaY9_jAuGKXJUiwnGc6e7cKz8C_
      LnW9q3HLKhvNbXmskpwhV_KZ_aGVRxNy_bmThUd6m2MVzISKZGvFn3xlSSC5Q1p5pxHL
      rQATcGeV8aJdGGdd6HsC8nArK3R2SBYh2lime7pTozYi63sqFAkmudkmVrqnT0h9wbVA
      yDBOa7GyJmgSYhUKucOb3CG3VJYNhIYc2NZ43_elvFxbrbRE3-Fv3qmW1CFzAeIwhRio
      9XdxmTALY5FefvsdFeuHYdWfXQRAqzuUdCt8RjNczKQyGqV_p5VAIhl0V0Rw-pZoRSC8
      CyuPlcuhzfGgp1Q8-0dLRuippQhwgNnFA8m7UsEToiCiMDh5OXKHg2FwlhhotEYimPIC
      LHZazjLHaCDCSvwvheh7ZloMKNaC_QWjVOI2uHkPjPQeurM78piGPFE8lTBqVAkoQwR8
      pxo-PvCeIVDA6_Ez0ThonjVdxlxhBgsLUzgJKiUKC8kxj6GFwgHMbsefZmYUVWWosYci
      UTYADsMjulMZ0IfJ1Eh7hsCGOSfBL8HEbzGS_GlW4EoTDjaej9SUt0WikXOhR8vGhIgb
      Z_FXQ1mLZVNmg_vI9ENFZxRNHlUY3pdwm3Bnyskji8IzdWQzXqS9oeR77VVU0DRbyeqL
      YyJ52uYhXEFkZbYYT4ACswCDxwWG85mJRyIvVya7kMackptgRry7eOF4z_IfDqAGZESW
      Gxl4v4K_IwSSX6GqfbuanAlrnLJy7ydtZDAStEscqxY4fcloPLgx4tgmN-HDB8O-XaA0
      FBZ4WjesVsoGITKAAdSwxnlV0oVCTfWathCXiLCw9HZG7OBzlXeSNQmo9ilp34S7D2E-
      z6hLQTmXcjuZcnW5fDTAJduWWXMPpnSScLCBwQbORwAqdxwNSqc8zkOF--sIX9NCVKlT
      kCOeGDtMdzsL0fEpbCmryfi14eq7EPRTOBCWa4sV6psr2yF4ClaxP9Kx_xUvFaexYcw4
      xiFH9_suYJt1Hekf7fFxkkdx39JmdmJFWqJQMyNQHCdg62IT6yZiceDDGUJZ1upurxcN
      ArRa-CnMHHINQIGM9jhzY6OE4YO8LaeavQZSvCPLPhqdNCpRaeGzaMjO8Y2jobiJBN0N
      ZY17rpgtJqZY_YKwTGMScsU6N8vZdtizmyZW48noowFsnStI8L615_QWWg
    signature: |
      1QjKoHDiXkn4p99QBRbSMi9JGcAmJ5MX4EgRO_ynUh9A1goX7Lr_m_S1rbX0zkwmdt3x
      UaV1V38RpSBRQt4ADw
  - name: "b"
    nonce: "Anj6V7KIgFR0ABgkpuYksKGppXTEJa6XiHHZQ4JuNUE"
    signing_key: "o2ylKOLpXFYnF1CD48ssDbsQ-oj1-KiM9bNTU4dOzW0"
    network_key: "kAfBzJofkHmK1ahNkxjsITHMGpR8UZIamJE5l3xyfIY"
    seal_key: |
      7Puh1dY5UEZdKfaJbWkwjol8CSVNAvSH8KierkZb1hx8tgVubheTg1gGX7gNviyiEEXB
      2fw1MtSeyYoyjlymtwc04INuppsw_aMMuoY6GvaH6WGxP0R9-eGkx_aph_plulNkU2Z4
      pldo8JPGNPUcAHZ7zzWq1duEIJNukJedBEJ1iJwzgdcDJXQSzPADFkSgj8Sjdvgi-mZw
      NAxMskrOx7mMuAyvheZcjobG7JgJPLlG7eoTt6qa4gt8MVRR4imqnzdOiqyr6TCdJkWN
      rszClLFSmYFM57F24DQfE4gUeMK1qMEYADoK1PlBkERpHcHEXCI2S0jBxsekOdt1e2cL
      YozD5AN6cBOD5OgubdI-dQfFtMp-9UJ1bUJnKFsAsxuwLuFODbF8CxKBZZB6Ifk5VRSx
      4hqJl1GjojJp_ge-WQpHvwoi1AgY0igGJ5Gv_YUgE8FnoyQJN8ECj7lbMnmG9qq3OtlL
      jcxJ4-sj6DEWlSQCAyTJFVat_au1tcOp5mCP6egNm1o2VSSVbSXH2ECdl9uB8MxGN9TG
      qCpAlcQDv9t2eBSINcFELWFJY5NxZQIeg8BCfFwM6WAYZlZYlsZgW6FmNfk9Q-gMHJdx
      N5mxh8gUzskl-XUOaeKea7TO-ERXVQE8fnSCXMLAuWKtX5uBMREJMQWc8DXOcdZbYFKb
      tslD_8IeGjQGWwuRv_B89ZpDpQx2YCJqRSGb5IFk48QIczc_wci2IxCZh8itBTGKdnUb
      rKiCiZurOUsWf0pD8YiXB0AKsTGISncG5fK4ZOGHg8lLTbFmNjQrhlPOpcY_y5BY0CoP
      mDM69IloMhqV5uNeR0zGMKkRczu2fOapkXYu2fdqdKV0YpKa-gcHzcw4VBu4XeBMD6ge
      hrZGY9Ip0ttcOflYAWR7lkst6AcgZWVdspxY6dx2_Yx50MRyLkyQJ0sjqvVEPeAVXzAe
      tCC_H4UEzqcKrRyicHC0iuKLU4Q4RSQY3NSnA5FSj4yPN0pnBCvJL2zHYpkAT3aVQoiX
      muuQLgw_7Qc4mTl74sEcmwtXqKQQtItQLiZdOVNkS6gx8ne64vvLZQAqTpgN-CtJiqYc
      mTsWjATB6vhmLIML_dW0p4hybMGBGLQXKyVEA6U_y6qHmJCSTrVEkcmdIIaXMAXAHike
      TKSkQCSzBbtEMSvPz4klfwRLV-M--bpNMIOSmzDHMzTItTq-4ofFZrQQTLiGO4ZEqdob
      MGke4mOFTCPFcDSE6KNJnqu0ehnExjFHcUt3PkYPVQUM9ui201av6tlUIToz7tA6azPN
      ePMdFPu738gnIlunViyYCZUPyDK9c4C_xwq9nVgbMmLHWVFCWZOSbTcJzZaqQCrD5zFI
      hnqWx4qdRbQWtROzHXiKmTqd8qVYD2wB-0ZDoHkWX4MJG3mQLoc7hLaSIBeI9GQaZcC6
      oEd7wjpqT0cALbICkBOAXQccVJNBIDIq8ne_k2Ki2eRIx3KSdhVjdAK1NXwMoBxHP7Rb
      DUQ14mNizqm4rpmqLkSSVMxPytdtWAEIx7B3_Noc-AbGuRhvaMXwJ4qZ56335T0nfKoz
      mYluuTnxzvyACthr8hxirKuJanJpQPQ-lm4HFDs5jPhUZtyO56uyaL3MdA
    signature: |
      Q7RXIEyLPcKBg4rvhrzc9tflAreHaqDb_tc__mXnXyAasHWOPBXUvdctyFSxEEi6Vx8R
      j-Vg-TK6zz_SNnHCAA
